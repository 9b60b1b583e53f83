cases:
  - name: an invoice that matches its order is paid
    event: &invoice {supplier: paper-mill, purchase_order: PO-1001, cents: 5000}
    facts: {order: {cents: 5000}}
    expect: {status: executed, action: pay, params: {cents: 5000}}

  - name: one that asks for more goes to a person
    event: *invoice
    facts: {order: {cents: 2500}}
    expect: {reason: FACT_VIOLATION, check: as-ordered}

  - name: so does one whose order does not exist
    event: *invoice
    facts: {order: null}
    expect: {status: escalated}
