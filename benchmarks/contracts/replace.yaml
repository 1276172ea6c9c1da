tables:
  orders: {mode: snapshot, key: [id]}
