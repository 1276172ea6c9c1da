tables:
  orders:
    columns:
      sku: {type: string, trim: true}
      region: {type: string, map: {N.: north}}
      bin: {type: string, expression: "lpad(bin, 5, '0')"}
      dozens: {type: double, expression: quantity / 12}
