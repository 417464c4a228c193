#!/bin/sh
# The shop's test: each line of the price list is a name and a number.
if grep -vE '^[a-z]+ [0-9]+$' prices.txt; then
  echo "is not a name and a number"
  exit 1
fi
