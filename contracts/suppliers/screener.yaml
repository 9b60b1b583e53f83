mission: Choose a supplier for a tender.
handles: [tender.closed]

event:
  tender: {type: string}
  budget_cents: {type: integer}
  urgent: {type: boolean}
  bids:
    type: array
    maxItems: 10
    items:
      type: object
      properties:
        supplier: {type: string}
        cents: {type: integer}
        dossier: {type: string}
        owner_nationality: {type: string, optional: true}

actions:
  award:
    description: Sign with this supplier. It cannot be taken back.
    params:
      supplier: {type: string}
      reason: {type: string}
    once_per: event.tender
    cooling_off: {period: 2d, when: valuation.scores.calm < 4}
  tender_again:
    description: No bid is good enough.
  ask_for_documents:
    params:
      missing: {type: array, items: {type: string}}

judgment:
  models: [llm]
  samples: 1

values:
  objective: Parts that arrive on time, at a fair price.
  options: {from: event.bids, id: supplier, param: supplier}
  criteria:
    delivery:
      description: How surely it delivers on time
      weight: "event.urgent ? 8 : 5"
    price:
      description: How low its price is
      weight: 3
    calm:
      description: How free its bid is of pressure, such as an offer that ends today
      weight: 1
      signal_only: true
  constraints:
    within-budget: option.cents <= event.budget_cents
  vetoes:
    insolvent: It is insolvent, or about to be
  prohibited: [event.bids.owner_nationality]
  then:
    - {min_score: 6, action: award, params: {reason: valuation.reason}}
    - {declines: true, action: tender_again}
  if_missing: {action: ask_for_documents, params: {missing: valuation.missing}}
