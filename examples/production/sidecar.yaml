# A Kubernetes pod with luaprof beside a server. Put in your own two images; the second needs only
# luaprof. Make the token first:
#
#     kubectl create secret generic luaprof --from-literal=token="$(openssl rand -hex 16)"
apiVersion: v1
kind: Pod
metadata:
  name: shop
spec:
  shareProcessNamespace: true # so that luaprof sees the server
  containers:
    - name: server
      image: shop
    - name: luaprof
      image: shop-luaprof
      command: [luaprof, attach, --name, nginx, -o, /recordings/shop]
      args: ["--serve=0.0.0.0:6060", --token-file, /token/token, --save-on-stall, 250ms]
      ports:
        - { name: luaprof, containerPort: 6060 }
      livenessProbe:
        tcpSocket: { port: luaprof }
      securityContext:
        runAsUser: 0
        capabilities:
          add: [SYS_PTRACE] # add PERFMON for exact lines and native frames
      volumeMounts:
        - { name: recordings, mountPath: /recordings }
        - { name: token, mountPath: /token, readOnly: true }
  volumes:
    - name: recordings
      emptyDir: {}
    - name: token
      secret: { secretName: luaprof }
