#!/bin/sh
# Does what `bakeoff wait` does, with only kubectl and sha256sum:
#   sh wait.sh EXPERIMENT [SECONDS] [--namespace=NAME and other options of kubectl]
# It exits with 0 if the Experiment is Ready for its spec, ConfigMaps, Judges, ClusterModels and annotations as they are
# now, with 1 if it is Stalled for them, and with 3 if the time runs out or kubectl fails.
# shellcheck disable=SC2016
set -eu
experiment=experiments.bakeoff.dev/$1
deadline=$(($(date +%s) + ${2:-3600}))
shift $(($# > 1 ? 2 : 1))

# The texts whose digests are in status.judged.
entry='{{$key}}:{{len $value}}:{{$value}}'
content='data;{{range $key, $value := .data}}'$entry'{{end}}'
content=$content'binaryData;{{range $key, $value := .binaryData}}'$entry'{{end}}'
version='{{.metadata.uid}};{{.metadata.generation}};{{range $key, $value := .metadata.annotations}}'
version=$version'{{if eq $key "bakeoff.dev/rerun" "bakeoff.dev/retry" "bakeoff.dev/tags" "bakeoff.dev/loosened"}}'
version=$version$entry'{{end}}{{end}}'
# One reading gives the outcome and what it rests on: Ready or Stalled, the reason, and then OBJECT=DIGEST for each.
outcome='{{range .status.conditions}}{{if and (eq .status "True") (eq .type "Ready" "Stalled")}}'
outcome=$outcome'{{.type}} {{.reason}}{{end}}{{end}}{{range $key, $value := .status.judged}} {{$key}}={{$value}}{{end}}'

while :; do
  status=$(kubectl get "$experiment" --output=go-template="$outcome" "$@") || exit 3
  read -r condition reason judged <<END
$status
END
  case $condition in Ready | Stalled) current=${judged:+yes} ;; *) current= ;; esac
  for each in ${current:+$judged}; do
    case $each in configmaps/*) template=$content ;; *) template=$version ;; esac
    # The dot keeps a last newline from being dropped.
    text=$(kubectl get "${each%=*}" --ignore-not-found --output=go-template="$template" "$@" && echo .) || exit 3
    [ "$(printf %s "${text%.}" | sha256sum)" = "${each#*=}  -" ] || current=
  done
  if [ "$current" ]; then
    echo "$experiment is $condition: $reason"
    [ "$condition" = Ready ]
    exit
  elif [ "$(date +%s)" -ge "$deadline" ]; then
    echo "$experiment has no verdict yet for what is in the cluster now." >&2
    exit 3
  fi
  sleep 2
done
