cases:
  - name: the end of a job is noted
    event: {name: march, total: 200, counts: {executed: 199}}
    expect: {status: executed, action: close}
