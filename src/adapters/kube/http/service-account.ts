/** Where the kubelet puts a pod's `token`, `ca.crt` and `namespace`. */
export const SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";
