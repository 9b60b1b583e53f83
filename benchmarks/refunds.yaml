mission: The benchmark's unit. Each event passes three rules, a bound and a require, and inserts one row.
handles: [order.late]

event:
  order_id: {type: string}
  customer_id: {type: string}
  text: {type: string}
  days_late: {type: integer}
  fee_cents: {type: integer}

actions:
  refund:
    params:
      cents: {type: integer, minimum: 1, maximum: 1500}
    run:
      database: shop
      sql: INSERT INTO refunds (order_id, cents) VALUES (:order_id, :cents)
      with: {order_id: event.order_id, cents: params.cents}

rules:
  - name: legal
    says: {any: [chargeback, my lawyer]}
    action: unrouted
  - name: long-ago
    when: event.days_late > 60
    action: unrouted
  - name: late
    when: event.days_late >= 3
    action: refund
    params: {cents: event.fee_cents}

evidence:
  - name: within-the-fee
    require: params.cents <= event.fee_cents
