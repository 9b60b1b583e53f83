cases:
  - name: a sound item is shelved and paid for
    event: &sound {sale: s1, damaged: false}
    tools: &kettle {find_sale: {item: kettle, cents: 3900}}
    facts: &paid {sale: {cents: 3900, card: card-1}}
    expect: {status: executed, action: take_back, steps: [find_sale, restock, refund_card]}

  - name: a damaged item is only paid for
    event: &damaged {sale: s1, damaged: true}
    tools: *kettle
    facts: *paid
    expect: {status: executed, steps: [find_sale, refund_card]}

  - name: when the card fails twice, a voucher is given
    event: *damaged
    tools: *kettle
    facts: *paid
    fails: [refund_card]
    expect: {status: executed, steps: [find_sale, refund_card, refund_card, give_voucher]}

  - name: a large sum waits for a person
    event: *damaged
    tools: {find_sale: {item: piano, cents: 180000}}
    facts: {sale: {cents: 180000, card: card-4}}
    expect: {status: held, reason: STEP_WAITING}

  - name: nobody gets more than they paid
    event: *damaged
    tools: *kettle
    facts: {sale: {cents: 100, card: card-1}}
    expect: {reason: UNROUTED, steps: [find_sale, refund_card, give_voucher]}

  - name: an unknown sale goes to a person
    event: *sound
    tools: {find_sale: null}
    expect: {reason: UNROUTED, steps: [find_sale]}
