import fc from "fast-check";
import { expect, test } from "vitest";
import { codeInMessage, isInUseError, isRealAnswer, isThrottled } from "../attachment/calls.ts";
import { REPEATED } from "../attachment/plans/attach-calls.ts";
import { codeOfMessage } from "../findings/error-signs.ts";
import { scrub } from "./scrub.ts";

/** § stands for the credential. */
const FORMS = [
  "login failed: password=§ for vol-1",
  "Authorization: Bearer § refused",
  "headers map[Authorization:[Basic § Accept:[json]]",
  '{"Authorization":"§"}',
  "X-Auth-Token: §",
  "header Bearer § refused",
  "rbd map --id admin --key=§ pool/image",
  "rbd map --key § pool/image",
  "curl -u admin:§ https://array",
  '{"secretKey":"§","volume":"vol-1"}',
  '{"chapSecret": "§"}',
  'body "{\\"secretKey\\":\\"§\\",\\"volume\\":\\"vol-1\\"}"',
  "{'api_key': '§'}",
  'Post "https://§@array/api": timeout',
  "GET https://a.blob.core.windows.net/b?sv=2024&sig=§&sp=r",
  'Get "https://a/b?X-Amz-Signature=§": EOF',
  "AccountName=a;AccountKey=§;EndpointSuffix=b",
  'volume_id:"vol-1" secrets:<key:"userKey" value:"§" > volume_context:<key:"pool" value:"rbd" >',
  'secrets:{key:"anything"  value:"§"}',
  'volume_context:<key:"adminPassword" value:"§" >',
  '{"name":"DB_PASSWORD","value":"§"}',
  "request {VolumeId:vol-1 Secrets:map[§] Readonly:false}",
  '"secrets":{§},"volume_id":"vol-1"',
  "map[userKey:§ pool:rbd]",
  "password: §",
  "PASSWORD  =  §",
  "login with password § failed",
  "chapSecretIn=§",
  "password2=§",
  "sshpass -p § ssh array",
  "Cookie: §",
  'logged \\\\\\"password\\\\\\":\\\\\\"§\\\\\\" for vol-1',
  "cannot use token: §",
  'wrong password "§"',
  "node.session.auth.password = §",
  "iscsiadm -n node.session.auth.password_in -v § failed",
  "<Password>§</Password>",
  "-----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----",
];

test.each(FORMS)("%s loses the credential and nothing else", (form) => {
  for (const credential of ["hunter2", "/Zx9+kQ3vT0bLmN8wY5rHc==".slice(form.includes("//§") ? 1 : 0)]) {
    expect(scrub(form.replace("§", credential))).toBe(form.replace("§", "[hidden]"));
  }
});

const JWT = ["{}", '{"sub":"someone"}', "signed"].map((part) => btoa(`{"a":${part}}`).replaceAll("=", "")).join(".");

test.each([
  ["https://admin:p@ss/w0rd@array/api", "https://[hidden]@array/api"],
  ["//admin:hunter2@server/share is mounted", "//[hidden]@server/share is mounted"],
  ["dial admin:hunter2@10.0.0.1:/vol", "dial admin:[hidden]@10.0.0.1:/vol"],
  ["Cookie: a=b; session=hunter2 next", "Cookie: [hidden] next"],
  ["password=/etc/hunter2", "password=[hidden]"],
  ["password=a,b;c&d) next", "password=[hidden]) next"],
  ['password="a \\"b\\" c" next', 'password="[hidden]" next'],
  ['cut short at {"password":"hun', 'cut short at {"password":"[hidden]'],
  ["Mounting arguments: -t cifs -o user=a%hunter2 //b/c /mnt", "Mounting arguments: -t cifs -o [hidden] //b/c /mnt"],
  [`${JWT} has expired`, "[hidden] has expired"],
  [`bad AQB${"x".repeat(35)}== given`, "bad [hidden] given"],
])("%s", (text, expected) => {
  expect(scrub(text)).toBe(expected);
});

test.each([
  'rpc error: code = Internal desc = failed to get secret: secrets "a" not found; VolumeInUse: vol-1',
  'secret "default/login" cannot be read: cannot get secrets: forbidden',
  "no such secret: ceph-login-2",
  "secret=rook-ceph/csi-rbd-1 secretName=login secretNamespace=db",
  '{"secret":{"name":"login"}}',
  'failed to fetch token: Post "https://array:8443/login/a@b": EOF',
  "--keyfile=/tmp/csi/keys/keyfile-1 --key=/etc/ssl/client.pem",
  "kmsKey=arn:aws:kms:us-east-1:111122223333:key/1234abcd key: vol-0b2737f6a6f0fb23c",
  "/var/lib/kubelet/pods/381c0aef-206c-4ef1-a7c8-a3c164275e39/volumes/kubernetes.io~secret/token",
  "0001-0009-rook-ceph-0000000000000002-24862838-240d-4215-9183-abfc0e9e4002",
  "projects/p/zones/z/disks/pvc-381c0aef-206c-4ef1-a7c8-a3c164275e39",
  '{"key":"node.kubernetes.io/out-of-service"}',
  "the password has expired; pulling reg.io/a:v1@sha256:abc",
  "invalid bearer token, basic authentication is off",
  "kubectl get pv -o yaml; mount -o remount,ro /mnt",
])("%s stays whole", (text) => {
  expect(scrub(text)).toBe(text);
});

test.each([
  ['p@ss "w<rd"\n', 'bad p@ss "w<rd"!', "bad [hidden]!"],
  ['p@ss "w<rd"', '{"p":"p@ss \\"w\\u003crd\\""}', '{"p":"[hidden]"}'],
  ["p@ss word", "GET /login?p=p%40ss+word", "GET /login?p=[hidden]"],
  ["hunter2", "header aHVudGVyMg==", "header [hidden]"],
  ["user=admin\nkey=a.c*(d", "cannot parse key=a.c*(d", "cannot parse [hidden]"],
  ["a", "deadline exceeded for a", "deadline exceeded for [hidden]"],
  ["out", "timed out", "timed out"],
  ["", "nothing to hide", "nothing to hide"],
])("the secret %j that was sent, in %j", (value, text, scrubbed) => {
  expect(scrub(text, { value })).toBe(scrubbed);
});

test("a secret that contains another is hidden whole", () => {
  expect(scrub("secret-and-more", { a: "secret", b: "secret-and-more" })).toBe("[hidden]");
});

const PIECES = [
  ...FORMS.flatMap((form) => form.split("§")),
  ...['"', "'", "\\", " ", ",", "=", ":", "@", "//", "]", "x1", "[hidden]", "[hid", " -o ", REPEATED],
  ...["context canceled", "timed out", "Throttling", "rate limit", "VolumeInUse", "InvalidVolume.NotFound"],
];
const jumbles = fc
  .tuple(fc.constantFrom("", "rpc error: code = NotFound desc = "), fc.array(fc.constantFrom(...PIECES)))
  .map(([start, pieces]) => start + pieces.join(""));

test("scrubbing twice changes nothing more, and no error changes its class", () => {
  const classOf = (message) => [
    ...[isThrottled, isRealAnswer, isInUseError].map((is) => is({ message })),
    ...[codeInMessage(message), codeOfMessage(message), message.endsWith(REPEATED)],
  ];
  const property = fc.property(jumbles, (text) => {
    const once = scrub(text);
    expect(scrub(once)).toBe(once);
    expect(classOf(once)).toEqual(classOf(text));
  });
  fc.assert(property, { seed: 1, numRuns: 3_000 });
});

// In quadratic time any one of these would outlast the test.
test("half a megabyte of what starts a pattern is got through", () => {
  for (const piece of ["key=", 'key="\\', "//", "://a:", " -o ", " -", " ", "eyJ", "csinode", "secrets:map[", "<"]) {
    const once = scrub(`password=x ${piece.repeat(500_000 / piece.length)}`);
    expect(once.slice(0, 18)).toBe("password=[hidden] ");
  }
});
