apiVersion: v1
kind: Service
metadata: {{- include "gateway.metadata" . | nindent 2 }}
spec:
  selector: {{- include "gateway.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http, appProtocol: http}
    - {name: metrics, port: 9090, targetPort: metrics, appProtocol: http}
