// Pods as an API server sends them to a client that asks for protobuf. The members that have no number here go as
// their JSON text under spare numbers, so a pod is larger than a real one, with as much for a reader to step over.

type Layout = Record<string, number | [number, Layout]>;

const TIMES = new Set(["creationTimestamp", "deletionTimestamp", "lastTransitionTime", "startTime"]);
const SPARE = 100;
const STATE: Layout = { waiting: 1, running: 2, terminated: 3 };
const SOURCE: Layout = { persistentVolumeClaim: [10, { claimName: 1 }], nfs: 7, projected: 26 };

const POD: Layout = {
  metadata: [
    1,
    {
      name: 1,
      namespace: 3,
      uid: 5,
      resourceVersion: 6,
      creationTimestamp: 8,
      deletionTimestamp: 9,
      ownerReferences: [13, { kind: 1, name: 3 }],
    },
  ],
  spec: [
    2,
    {
      volumes: [1, { name: 1, source: [2, SOURCE] }],
      nodeName: 10,
      tolerations: [22, { key: 1, operator: 2, value: 3, effect: 4, tolerationSeconds: 5 }],
    },
  ],
  status: [
    3,
    {
      phase: 1,
      startTime: 7,
      conditions: [2, { type: 1, status: 2, lastTransitionTime: 4 }],
      containerStatuses: [8, { state: [2, STATE], lastState: [3, STATE], restartCount: 5 }],
    },
  ],
};

const varint = (value: number): number[] =>
  value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
const int = (field: number, value: number) => Buffer.from([...varint(field * 8), ...varint(value)]);

function delimited(field: number, ...parts: Buffer[]) {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(length)]), ...parts]);
}

function encode(object: object, layout: Layout): Buffer[] {
  return Object.entries(object).flatMap(([name, value], at) => {
    const place = layout[name];
    if (value === undefined) return [];
    if (place === undefined) return delimited(SPARE + at, Buffer.from(JSON.stringify(value)));
    if (TIMES.has(name)) return delimited(Number(place), int(1, Date.parse(value) / 1_000));
    if (typeof value === "number") return int(Number(place), value);
    if (typeof value === "string") return delimited(Number(place), Buffer.from(value));
    const [field, inner] = typeof place === "number" ? [place, {}] : place;
    return [value].flat().map((item) => delimited(field, ...encode(name === "volumes" ? nested(item) : item, inner)));
  });
}

const nested = ({ name, ...source }: { name: string }) => ({ name, source });

/** One item of a PodList. */
export function listedPod(pod: object): Buffer {
  return delimited(2, ...encode(pod, POD));
}

export function podList(metadata: { resourceVersion: string; continue?: string }, items: Buffer[]): Buffer {
  const type = delimited(1, ...encode({ apiVersion: "v1", kind: "PodList" }, { apiVersion: 1, kind: 2 }));
  const head = delimited(1, ...encode(metadata, { resourceVersion: 2, continue: 3 }));
  return Buffer.concat([Buffer.from("k8s\0"), type, delimited(2, head, ...items)]);
}
