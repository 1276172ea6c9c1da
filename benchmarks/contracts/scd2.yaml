tables:
  orders: {mode: snapshot, key: [id], history: true}
