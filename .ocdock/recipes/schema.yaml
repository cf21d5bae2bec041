# yaml-language-server: $schema=../../schema/recipe.json
description: An editor finds no fault in the built-in pack or in this one
extends: _lint
matrix:
  kind:
    - { name: recipe, files: recipes/*.yaml }
    - { name: image, files: images/*/image.yaml }
    - { name: login, files: auth-mounts/*.yaml }
    - { name: pack, files: pack.yaml }
inputs: [schema, '${{ matrix.kind.files }}', '.ocdock/${{ matrix.kind.files }}']
files: [scripts/validate.py]
command: >
  /usr/bin/python3 /ocdock/scripts/validate.py schema/${{ matrix.kind }}.json
  ${{ matrix.kind.files }} .ocdock/${{ matrix.kind.files }}
