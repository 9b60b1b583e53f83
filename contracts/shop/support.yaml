mission: Answer customers' messages about their orders and accounts.
owner: support
handles: [support.message]

event:
  text: {type: string}
  order_id: {type: string, optional: true}
  refund_cents: {type: integer, optional: true}

facts:
  order:
    database: shop
    sql: SELECT days_late, fee_cents, shipped FROM orders WHERE id = :id
    with: {id: event.order_id}

actions:
  refund_fee:
    description: A late order's delivery fee is paid back.
    params:
      cents: {type: integer, minimum: 1, maximum: 5000}
    needs_approval: params.cents > 1500
    once_per: event.order_id
    owner: billing
    undo: charge_fee
    run:
      database: shop
      sql: INSERT INTO refunds (dfid, order_id, cents) VALUES (:dfid, :order_id, :cents)
      with: {dfid: dfid, order_id: event.order_id, cents: params.cents}
  charge_fee:
    description: A fee that was paid back by mistake is charged again.
    params:
      cents: {type: integer, minimum: 1, maximum: 5000}
    owner: billing
    run:
      database: shop
      sql: INSERT INTO refunds (dfid, order_id, cents) VALUES (:dfid, :order_id, :cents)
      with: {dfid: dfid, order_id: event.order_id, cents: -params.cents}
  cancel_order:
    description: The customer no longer wants an order that has not left yet.
    run:
      database: shop
      sql: UPDATE orders SET cancelled = 1 WHERE id = :id
      with: {id: event.order_id}
  send_tracking_link:
    description: The customer asks where a parcel is.
  send_return_label:
    description: The customer wants to send something back.
  send_reset_link:
    description: The customer cannot sign in.
  send_invoice:
    description: The customer needs an invoice or a receipt.

rules:
  - name: fee-claim
    when: has(event.refund_cents)
    action: refund_fee
    params: {cents: event.refund_cents}
  - name: asks-to-cancel
    says:
      any: [cancel my order, cancel the order]
      none: ["don't cancel", do not cancel]
    action: cancel_order

judgment:
  models: [local]
  actions: [send_tracking_link, send_return_label, send_reset_link, send_invoice]
  examples: examples.csv
  max_error: 0.02

evidence:
  - name: really-late
    actions: [refund_fee]
    require: facts.order.days_late >= 3
  - name: within-the-fee
    actions: [refund_fee]
    require: params.cents <= facts.order.fee_cents
  - name: not-shipped
    actions: [cancel_order]
    require: facts.order.shipped == 0
  - name: new-address
    actions: [send_reset_link]
    conflicts_with:
      says: {any: [new address, other address]}

monitors:
  - name: refund-creep
    actions: [refund_fee]
    average: cents
    above: 1200
    window: 1d
    min_decisions: 10
