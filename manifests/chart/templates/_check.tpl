{{/* Refuse here whatever would make the agents exit, by the rules in files/formats.yaml. */}}

{{/* (list root key value) -> the value as it is spelt in the list of choices. */}}
{{- define "sp.choice" -}}
{{- $key := index . 1 }}
{{- $value := last . | default "" | toString }}
{{- $choices := get ((first .).Files.Get "files/formats.yaml" | fromYaml).choices $key }}
{{- $found := list }}
{{- range $choices }}{{ if eq (lower .) (lower $value) }}{{ $found = list . }}{{ end }}{{ end }}
{{- if not $found }}{{ fail (printf "%s cannot be %q: write one of %s." $key $value (toJson $choices)) }}{{ end }}
{{- first $found }}
{{- end }}

{{/* (list map "dotted.key") -> a JSON list of its values, which is empty if it is not set. */}}
{{- define "sp.valuesAt" -}}
{{- $value := first . }}
{{- range splitList "." (last .) }}{{ $value = index ($value | default dict) . }}{{ end }}
{{- if kindIs "invalid" $value }}[]{{ else }}{{ ternary $value (list $value) (kindIs "slice" $value) | toJson }}{{ end }}
{{- end }}

{{- define "sp.check" -}}
{{- $rules := .Files.Get "files/formats.yaml" | fromYaml }}
{{- range $format := $rules.formats }}
{{- range $key := $format.keys }}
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
{{- range get $rules.needs $source | default list }}
{{- if not (include "sp.valuesAt" (list $.Values.config.identity .) | fromJsonArray | compact) }}
{{- fail (printf "The %s source needs config.identity.%s: set it, or drop the source." $source .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
