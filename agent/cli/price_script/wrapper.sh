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
# Older providers send a bare list of services, and take only a whole number for the price.
whole=$(jq -c 'if type == "array" then {resources: ., price_precision: 0} else . end' <<<"$order" 2>/dev/null)
work=$(mktemp -d) || decline "cannot make a temporary directory"
trap 'rm -rf "$work"' EXIT
base64 -d <<<"$own_script" >"$work/own" && chmod +x "$work/own" || decline "cannot unpack the provider's script"

# Both run at once, so that the wait for steer adds nothing to a slow script's time.
jq -c 'def percent(name): [env["AKASH_OVERCOMMIT_PCT_" + name] | tonumber?][0] // 0;
  {resources, overcommit: {cpu: percent("CPU"), memory: percent("MEM"), storage: percent("STORAGE")}}' <<<"$whole" 2>/dev/null |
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
  persistent=$(jq '[.resources[].storage[]?.class] - ["ephemeral", "ram", null] | length' <<<"$whole" 2>/dev/null)
  if [ "$persistent" != 0 ] && [ "$unreachable" != bid ]; then
    decline "${reason:-no answer from $steer}"
  fi
fi

read -r plain <<<"$price"
if [ "$factor" != 1 ] && [[ $plain =~ ^[0-9]*\.?[0-9]+$ ]]; then
  { read -r most; read -r digits; } < <(jq -r '.price.amount, .price_precision // 6' <<<"$whole")
  raised=$(BC_LINE_LENGTH=0 bc <<<"scale = $digits; $plain * $factor / 1")
  # The premium goes only as far as the tenant offers, and never takes the price below the provider's own.
  if [[ $most =~ ^[0-9.]+$ ]] && [ "$(bc <<<"$raised > $most")" = 1 ]; then
    raised=$(BC_LINE_LENGTH=0 bc <<<"scale = $digits; $most / 1")
  fi
  [ "$(bc <<<"$raised > $plain")" = 1 ] && price=${raised/#./0.}
fi
printf %s "$price"
