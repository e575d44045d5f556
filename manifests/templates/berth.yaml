{{- /* Prints the objects of base/, with the values applied. */}}
{{- $namespace := .Release.Namespace }}
{{- range $path, $_ := .Files.Glob "base/*.yaml" }}
{{- range $.Files.Get $path | splitList "\n---\n" }}
  {{- $object := fromYaml . }}

  {{- if and $.Values.singleNamespace (hasPrefix "Cluster" $object.kind) }}
    {{- $_ := set $object "kind" (trimPrefix "Cluster" $object.kind) }}
    {{- with $object.roleRef }}{{ $_ := set . "kind" "Role" }}{{ end }}
    {{- if and $object.rules (has "nodes" (first $object.rules).resources) }}
      {{- $_ := set $object "rules" (rest $object.rules) }}
    {{- end }}
  {{- end }}
  {{- if not (hasPrefix "Cluster" $object.kind) }}{{ $_ := set $object.metadata "namespace" $namespace }}{{ end }}
  {{- range $object.subjects }}{{ $_ := set . "namespace" $namespace }}{{ end }}

  {{- if eq $object.kind "Service" }}{{ $_ := mergeOverwrite $object $.Values.gateway.service }}{{ end }}

  {{- if eq $object.kind "Deployment" }}
    {{- $role := get $.Values (trimPrefix "berth-" $object.metadata.name) }}
    {{- $pod := $object.spec.template }}
    {{- $container := first $pod.spec.containers }}
    {{- $scope := ternary (list "--namespace=$(POD_NAMESPACE)") list $.Values.singleNamespace }}
    {{- $_ := set $object.spec "replicas" $role.replicas }}
    {{- $_ := set $container "args" (concat $container.args $scope $role.args) }}
    {{- with $.Values.image }}{{ $_ := set $container "image" . }}{{ end }}
    {{- if hasKey $pod.metadata.annotations "berth.dev/agent-image" }}
      {{- $_ := set $pod.metadata.annotations "berth.dev/agent-image" $container.image }}
    {{- end }}
    {{- with $.Values.imagePullSecrets }}{{ $_ := set $pod.spec "imagePullSecrets" . }}{{ end }}
    {{- $_ := mergeOverwrite $container.resources $role.resources }}
    {{- $_ := mergeOverwrite $pod $role.template }}
  {{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}

{{- if not .Values.singleNamespace }}
---
{{ .Files.Get "flow-schema.yaml" | replace "berth-system" (quote $namespace) }}
---
{{ .Files.Get "user-roles.yaml" }}
{{- end }}
