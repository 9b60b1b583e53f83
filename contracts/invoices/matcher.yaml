mission: An invoice matches no open purchase order. Find out why, and match it to the order that was meant.
handles: [invoice.unmatched]

event:
  invoice: {type: string}
  supplier: {type: string}
  order: {type: string, description: The number that the supplier wrote}
  cents: {type: integer}

# The model chooses a tool and its parameters. The supplier comes from the event, so it sees no other's orders.
tools:
  find_order:
    description: One of the supplier's orders. A cancelled one may name the order that replaced it.
    params:
      number: {type: string, maxLength: 20}
    database: books
    sql: SELECT number, cents, state, replaced_by, note FROM orders WHERE number = :number AND supplier = :supplier
    with: {number: params.number, supplier: event.supplier}
  open_orders:
    description: The supplier's open orders for this amount.
    params:
      cents: {type: integer, minimum: 1}
    database: books
    sql: SELECT number, cents, note FROM orders WHERE supplier = :supplier AND cents = :cents AND state = 'open'
    with: {supplier: event.supplier, cents: params.cents}
    many: 10

actions:
  match_invoice:
    description: Book the invoice against an open order for the same amount.
    params:
      order: {type: string, maxLength: 20}
    once_per: params.order
    run:
      database: books
      sql: INSERT INTO matches (dfid, invoice, order_number) VALUES (:dfid, :invoice, :number)
      with: {dfid: dfid, invoice: event.invoice, number: params.order}
  query_supplier:
    description: No order fits, so ask the supplier which was meant.

judgment:
  models: [llm]
  samples: 1
  send_back: true
  budget: {steps: 4}

# The gate reads the order for itself. It believes nothing that the model says it saw.
facts:
  order:
    database: books
    sql: SELECT supplier, cents, state FROM orders WHERE number = :number
    with: {number: params.order}

evidence:
  - name: order-fits
    actions: [match_invoice]
    require: facts.order.state == 'open' && facts.order.supplier == event.supplier && facts.order.cents == event.cents
