#!/usr/bin/env bash
# Applies the manifests in configs/cluster to a real control plane, under the "restricted" security
# standard, and checks the pods that its controllers create. There is no node, so none of them runs.
# It needs root, etcd, kube-apiserver, kube-controller-manager, kubectl, ip and openssl.
set -euo pipefail

# The control plane gets a network of its own, and ends with this script.
(($$ == 1)) || exec unshare --net --pid --mount-proc --kill-child bash "$0"
manifests=$(realpath "$(dirname "$0")/../../configs/cluster")
mount -t tmpfs tmpfs /run
cd /run
ip link set lo up

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=admin/O=system:masters \
  -addext subjectAltName=IP:127.0.0.1 -keyout key -out cert 2>/dev/null
export HOME=/run KUBECONFIG=/run/config
{
  kubectl config set-cluster test --server=https://127.0.0.1:6443 --certificate-authority=cert
  kubectl config set-credentials admin --client-certificate=cert --client-key=key
  kubectl config set-context test --cluster=test --user=admin
  kubectl config use-context test
} >/dev/null

etcd --data-dir=etcd &>etcd.log &
kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
  --advertise-address=10.0.0.1 --service-cluster-ip-range=10.1.0.0/24 --tls-cert-file=cert \
  --tls-private-key-file=key --client-ca-file=cert --service-account-issuer=test \
  --service-account-key-file=cert --service-account-signing-key-file=key &>apiserver.log &

# eventually COMMAND...
eventually() {
  for _ in {1..120}; do
    "$@" &>last.log && return
    sleep 1
  done
  echo "never succeeded: $*" >&2
  tail ./*.log >&2
  return 1
}

# pods_are COUNT SELECTOR
pods_are() {
  (($(kubectl get pods --selector="$2" --output=name | wc -l) == $1))
}

eventually kubectl get namespace default
kube-controller-manager --kubeconfig=config --leader-elect=false --secure-port=0 \
  --controllers=job,deployment,replicaset,serviceaccount,endpointslice &>controllers.log &
eventually kubectl get serviceaccount default
kubectl version
kubectl label namespace default pod-security.kubernetes.io/{enforce,warn}=restricted
kubectl apply --validate=strict --warnings-as-errors --filename="$manifests"

eventually pods_are 4 job-name=psctl
for rank in 0 1 2 3; do pods_are 1 "batch.kubernetes.io/job-completion-index=$rank"; done
selector=$(kubectl get service psctl-serving --output=wide --no-headers | awk '{print $NF}')
eventually pods_are 2 "$selector"
echo ok
