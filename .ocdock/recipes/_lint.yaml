# yaml-language-server: $schema=../../schema/recipe.json
# What every check shares. Each prints `checked N files`, and is skipped if it found none.
shell: bash
user: nobody
network: none
timeout: 5m
output:
  proof: ['^checked [1-9]\d* files$']
  note: ['^checked ']
