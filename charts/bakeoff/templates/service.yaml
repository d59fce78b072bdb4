apiVersion: v1
kind: Service
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
spec:
  selector: {{- include "bakeoff.selector" . | nindent 4 }}
    bakeoff.dev/leader: "true"
  ports:
    - {name: api, port: 8080, targetPort: api}
    - {name: metrics, port: 9090, targetPort: metrics}
