name: ocdock
image: lint
excludes: [target]
