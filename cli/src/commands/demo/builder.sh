#!/bin/sh
# The demo's builder. It does what a request says word for word, and mends what it is told of afterwards.
task=$(cat)
sleep "$1"
rewrite() {
  sed -E "$2" "$1" >edited && mv edited "$1"
}
case $task in
*conflicts*)
  rewrite prices.txt '/^(<<<<<<<|=======|>>>>>>>)/d'
  # The higher price of each item stands.
  awk '$2 > price[$1] { price[$1] = $2 } END { for (item in price) print item, price[item] }' prices.txt | sort >edited
  mv edited prices.txt
  echo "Kept both sides."
  ;;
*"check fails"*)
  rewrite prices.txt 's/four/4/'
  echo "Wrote the price as a number."
  ;;
Sell*) echo "$task" | awk '{ print $2, $4 }' >>prices.txt && echo "$task" ;;
Raise*) rewrite prices.txt "s/^coffee .*/coffee ${task##* }/" && echo "$task" ;;
Open*) rewrite hours.txt "s/^[0-9]+/${task##* }/" && echo "$task" ;;
*)
  echo "$task" >>notes.txt
  echo "This demo's builder is a script, so it has only copied your words to notes.txt."
  ;;
esac
