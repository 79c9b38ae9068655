#!/usr/bin/env bash
# Stands for real omp: it finds its model in its home, asks it once, and prints the response.
# `omp shell SCRIPT` runs a script in its place as a subcommand, and `omp MODE --shell SCRIPT` as a session.
set -eu
case $1 in
  --version) echo "omp/${0##*/omp-}" && exit ;;
  shell) eval "$2" && exit ;;
esac
[ "${2-}" = --shell ] && { eval "$3"; exit; }
mode=$1 prompt=$(cat)
model=$(grep -o '"default":"[^"]*' ~/.omp/agent/config.yml) && model=${model#*:\"}
url=$(grep -o "\"${model%%/*}\":{[^[]*\"baseUrl\":\"[^\"]*" ~/.omp/agent/models.yml) && url=${url##*//}
address=${url%%/*} thread=''
[[ $mode == --mode=rpc || ${3-} == acp ]] && exit
[ "$mode" = --continue ] && thread=$(cat ~/.omp/agent/sessions/thread)
thread+="{\"role\":\"user\",\"content\":\"$prompt\"},"
mkdir -p ~/.omp/agent/sessions && echo "$thread" >~/.omp/agent/sessions/thread
body="{\"model\":\"${model#*/}\",\"tools\":[{}],\"messages\":[${thread%,}]}"
# It reports a failure only after as many requests as its major version.
release=${0##*/omp-}
for _ in $(seq "${release%%.*}"); do
  exec 3<>"/dev/tcp/${address/://}"
  printf 'POST /%s/chat/completions HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s' \
    "${url#*/}" "${#body}" "$body" >&3
  response=$(cat <&3)
  [[ $response == 'HTTP/1.1 500'* ]] || break
done
grep -oE '"(content|message)":"[^"]*' <<<"$response" | cut -d'"' -f4
