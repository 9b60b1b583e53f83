mission: Pay each invoice that matches its purchase order.
handles: [invoice.received]

event:
  supplier: {type: string}
  purchase_order: {type: string}
  cents: {type: integer, minimum: 1}

facts:
  order:
    database: books
    sql: SELECT cents FROM orders WHERE number = :number
    with: {number: event.purchase_order}
    stable: true

actions:
  pay:
    params:
      cents: {type: integer, minimum: 1}
    once_per: event.purchase_order   # across all jobs
    undo: take_back
    run:
      database: books
      sql: INSERT INTO ledger (dfid, job, purchase_order, cents) VALUES (:dfid, :job, :number, :cents)
      with: {dfid: dfid, job: job, number: event.purchase_order, cents: params.cents}
  take_back:
    params:
      cents: {type: integer, minimum: 1}
    run:
      database: books
      sql: INSERT INTO ledger (dfid, job, purchase_order, cents) VALUES (:dfid, :job, :number, :cents)
      with: {dfid: dfid, job: job, number: event.purchase_order, cents: -params.cents}

rules:
  - {name: as-billed, action: pay, params: {cents: event.cents}}

evidence:
  - name: as-ordered
    require: params.cents <= facts.order.cents

# It stops the job whose payments are too large, and no other.
monitors:
  - {name: dear-run, average: cents, by: job, above: 100000, window: 1d, min_decisions: 10, then: trip_group}
