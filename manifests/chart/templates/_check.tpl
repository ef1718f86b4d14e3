{{/* Refuse here whatever would make the agents exit, by the rules in files/formats.yaml. */}}

{{/* -> files/known.yaml as JSON. `make manifests` writes it from the Python types. */}}
{{- define "sp.known" -}}
{{- if not (hasKey . "known") }}{{ $_ := set . "known" (.Files.Get "files/known.yaml" | fromYaml | toJson) }}{{ end }}
{{- .known }}
{{- end }}

{{/* (list key value choices) -> the value as it is spelt among the choices. */}}
{{- define "sp.oneOf" -}}
{{- $value := index . 1 | default "" | toString }}
{{- $found := list }}
{{- range last . }}{{ if eq (lower .) (lower $value) }}{{ $found = list . }}{{ end }}{{ end }}
{{- if not $found }}{{ fail (printf "%s cannot be %q: write one of %s." (first .) $value (toJson (last .))) }}{{ end }}
{{- first $found }}
{{- end }}

{{/* (list root key value) -> the same, for the choices that files/formats.yaml gives that key. */}}
{{- define "sp.choice" -}}
{{- $choices := get ((first .).Files.Get "files/formats.yaml" | fromYaml).choices (index . 1) }}
{{- include "sp.oneOf" (append (rest .) $choices) }}
{{- end }}

{{/* (list map "dotted.key") -> a JSON list of its values, which is empty if it is not set. */}}
{{- define "sp.valuesAt" -}}
{{- $value := first . }}
{{- range splitList "." (last .) }}{{ $value = index ($value | default dict) . }}{{ end }}
{{- if kindIs "invalid" $value }}[]{{ else }}{{ ternary $value (list $value) (kindIs "slice" $value) | toJson }}{{ end }}
{{- end }}

{{/* (list root "dotted.key") -> a single value of `config`, or else the agent's default for it. */}}
{{- define "sp.setting" -}}
{{- $given := include "sp.valuesAt" (list (first .).Values.config (last .)) | fromJsonArray | compact }}
{{- $default := include "sp.valuesAt" (list (include "sp.known" (first .) | fromJson).defaults (last .)) | fromJsonArray }}
{{- with concat $given $default | first }}{{ . }}{{ end }}
{{- end }}

{{- define "sp.check" -}}
{{- $rules := .Files.Get "files/formats.yaml" | fromYaml }}
{{- $known := include "sp.known" . | fromJson }}
{{- range $name, $format := $rules.formats }}
{{- range $key := $format.keys | default (get $known.quantities $name) }}
{{- range include "sp.valuesAt" (list $.Values $key) | fromJsonArray }}
{{- $text := toString . | replace "\u00a0" " " }}
{{- $fits := regexMatch (printf "^(?:%s)$" $format.pattern) $text }}
{{- $long := and $format.quantity (gt (len $text) 99) }}
{{- if or (not $fits) $long (and $format.positive (not (regexMatch "[1-9]" $text))) }}
{{- /* The value is not repeated, since an address may hold a password. */}}
{{- fail (printf "%s cannot be read: write it like %s." $key $format.example) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $source := include "sp.sources" . | fromJsonArray }}
{{- range (get $known.sources $source).keys }}
{{- if not (include "sp.valuesAt" (list $.Values.config.identity .) | fromJsonArray | compact) }}
{{- fail (printf "The %s source needs config.identity.%s: set it, or drop the source." $source .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
