#!/bin/bash
# Made by `kubectl proximity price-script`. It runs the provider's own price script, and declines an order
# whose persistent storage would not fit near that storage. It needs only bash, coreutils, curl, jq and bc.
steer=@STEER@
unreachable=@UNREACHABLE@
own_script='@OWN@'

decline() {
  echo "storage-proximity: $1" >&2
  exit 1
}

order=$(cat)
work=$(mktemp -d) || decline "cannot make a temporary directory"
trap 'rm -rf "$work"' EXIT
base64 -d <<<"$own_script" >"$work/own" && chmod +x "$work/own" || decline "cannot unpack the provider's script"

# Both run at once, so that the wait for steer adds nothing to a slow script's time.
jq -c '{resources, overcommit: ({
    cpu: env.AKASH_OVERCOMMIT_PCT_CPU, memory: env.AKASH_OVERCOMMIT_PCT_MEM, storage: env.AKASH_OVERCOMMIT_PCT_STORAGE
  } | map_values((tonumber? // 0)))}' <<<"$order" 2>/dev/null |
  curl --silent --noproxy '*' --max-time 3 --header 'Expect:' --data-binary @- "$steer/bid" >"$work/answer" &
price=$("$work/own" <<<"$order")
status=$?
wait
[ "$status" = 0 ] || exit "$status"

{ read -r fits; read -r factor; read -r reason; } < <(jq -r '.fits, .factor // 1, .reason' "$work/answer" 2>/dev/null)
if [ "$fits" = false ]; then
  decline "$reason"
elif [ "$fits" != true ]; then
  factor=1
  persistent=$(jq '[.resources[].storage[]?.class] - ["ephemeral", "ram"] | length' <<<"$order" 2>/dev/null)
  if [ "$persistent" != 0 ] && [ "$unreachable" != bid ]; then
    decline "${reason:-no answer from $steer}"
  fi
fi

read -r plain <<<"$price"
if [ "$factor" != 1 ] && [[ $plain =~ ^[0-9]*\.?[0-9]+$ ]]; then
  { read -r most; read -r digits; } < <(jq -r '.price.amount, .price_precision // 6' <<<"$order")
  price=$(BC_LINE_LENGTH=0 bc <<<"scale = $digits; $plain * $factor / 1")
  [[ $price == .* ]] && price=0$price
  if [[ $most =~ ^[0-9.]+$ ]] && [ "$(bc <<<"$price > $most")" = 1 ]; then
    decline "with the premium for scarce room the price is $price, and the order offers $most"
  fi
fi
printf %s "$price"
