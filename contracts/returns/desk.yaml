mission: Take back what customers return, and pay them.
handles: [parcel.returned]

event:
  sale: {type: string}
  damaged: {type: boolean}

facts:
  sale: {database: depot, sql: "SELECT cents, card FROM sales WHERE id = :id", with: {id: event.sale}}

tools:
  find_sale:
    database: depot
    sql: SELECT item, cents FROM sales WHERE id = :id
    with: {id: event.sale}

actions:
  take_back:
    once_per: event.sale
    run: {workflow: take-back}
  restock:
    params: {item: {type: string}}
    run:
      database: depot
      sql: INSERT INTO restocked (dfid, item) VALUES (:dfid, :item)
      with: {dfid: dfid, item: params.item}
  refund_card:
    params: {cents: {type: integer, minimum: 1}}
    run:
      database: depot
      sql: INSERT INTO card_refunds (dfid, card, cents) VALUES (:dfid, :card, :cents)
      with: {dfid: dfid, card: facts.sale.card, cents: params.cents}
  give_voucher:
    params: {cents: {type: integer, minimum: 1}}
    run:
      database: depot
      sql: INSERT INTO vouchers (dfid, sale, cents) VALUES (:dfid, :sale, :cents)
      with: {dfid: dfid, sale: event.sale, cents: params.cents}

workflows:
  take-back:
    steps:
      - name: sale
        tool: find_sale
        next:
          - {when: "!has(steps.sale)", to: unrouted}
          - {when: event.damaged, to: pay}
          - {to: shelve}
      - name: shelve
        action: restock
        params: {item: steps.sale.item}
        next: pay
      - name: pay
        action: refund_card
        params: {cents: steps.sale.cents}
        needs_approval: steps.sale.cents > 50000
        retries: 1
        fallback: {action: give_voucher, params: {cents: steps.sale.cents}}
    success: has(steps.pay)

rules:
  - {name: returned, action: take_back}

evidence:
  - name: what-was-paid
    actions: [refund_card, give_voucher]
    require: params.cents <= facts.sale.cents
