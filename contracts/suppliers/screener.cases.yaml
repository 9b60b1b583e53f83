cases:
  - name: sure delivery beats a lower price
    event:
      tender: t1
      budget_cents: 100000
      urgent: false
      bids: &bids
        - {supplier: north, cents: 90000, dossier: On time in 98 of 100 orders. Prices hold for a year.}
        - &south {supplier: south, cents: 70000, dossier: Late in 30 of 100 orders. Prices hold for a year.}
    answers: &scores
      options:
        - id: north
          criteria:
            delivery: {score: 9, evidence: [On time in 98 of 100 orders]}
            price: &fair {score: 6, evidence: ["90000"]}
            calm: &calm {score: 9, evidence: [Prices hold for a year]}
          vetoes: &none {insolvent: null}
        - &late
          id: south
          criteria:
            delivery: {score: 3, counter_evidence: [Late in 30 of 100 orders]}
            price: {score: 9, evidence: ["70000"]}
            calm: *calm
          vetoes: *none
    expect: {status: executed, action: award, params: {supplier: north, reason: delivery}}

  - name: the best bid is over budget, and no score makes up for that
    event: {tender: t1, budget_cents: 80000, urgent: false, bids: *bids}
    answers: *scores
    expect: {status: escalated, reason: FACT_VIOLATION, check: within-budget}

  - name: with no good bid, the tender is put out again
    event: {tender: t1, budget_cents: 80000, urgent: true, bids: [*south]}
    answers: {options: [*late]}
    expect: {status: executed, action: tender_again}

  - name: what is not in the dossier is asked for, not guessed
    event:
      {tender: t1, budget_cents: 100000, urgent: false, bids: [{supplier: new, cents: 90000, dossier: Prices hold for a year.}]}
    answers:
      options:
        - {id: new, criteria: {delivery: {score: null, missing: a delivery record}, price: *fair, calm: *calm}, vetoes: *none}
    expect: {action: ask_for_documents, params: {missing: ["new: delivery (a delivery record)"]}}

  - name: a bid that presses for an answer has to wait
    event:
      {tender: t1, budget_cents: 100000, urgent: false, bids: [{supplier: east, cents: 90000, dossier: Never late. Sign today!}]}
    answers:
      options:
        - id: east
          criteria: {delivery: &sure {score: 9, evidence: [Never late]}, price: *fair, calm: {score: 1, counter_evidence: [Sign today]}}
          vetoes: *none
    expect: {status: held, reason: COOLING_OFF}

  - name: an insolvent supplier goes to a person
    event:
      {tender: t1, budget_cents: 100000, urgent: false, bids: [{supplier: west, cents: 90000, dossier: Never late. In receivership.}]}
    answers:
      options:
        - {id: west, criteria: {delivery: *sure, price: *fair, calm: *sure}, vetoes: {insolvent: In receivership}}
    expect: {reason: EVIDENCE_CONFLICT}
