import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import type { ApiTransport } from "../../src/adapters/kube/transport.ts";
import { at, SERVERS } from "./servers.ts";

// Everything that the simulator's API server claims about the real one, asked of both.

const FINALIZER = "example.com/hold";
const SPEC = { attacher: "disk.example.com", nodeName: "node-a", source: { persistentVolumeName: "pv-data" } };
const HELD = { metadata: { finalizers: [FINALIZER] }, spec: SPEC };
const POD_SPEC = { containers: [{ name: "main", image: "none" }] };
const ENTRY = { name: "kubernetes.io/csi/disk.example.com^data", devicePath: "" };

const versionOf = (object) => Number(object.metadata.resourceVersion);
const refusal = (status, reason) => ({ status, body: { kind: "Status", reason, code: status } });
const seen = async (watch, count) => {
  await vi.waitFor(() => expect(watch.events.length).toBeGreaterThanOrEqual(count), { timeout: 10_000 });
  return watch.events;
};

for (const server of SERVERS) {
  describe.skipIf(!server.available)(`the ${server.name} API server`, () => {
    let transport: ApiTransport;
    let keepsErrorCodes: boolean;
    let forget: () => Promise<void>;
    let attachment: ReturnType<typeof at>;
    let node: ReturnType<typeof at>;
    const pod = (name) => at(transport, { resource: "pods", namespace: "default", name });

    beforeEach(async () => {
      ({ transport, keepsErrorCodes, forget } = await server.connect());
      attachment = at(transport, { resource: "volumeattachments", name: "csi-one" });
      node = at(transport, { resource: "nodes", name: "node-a" });
    });
    afterEach(() => transport.close());

    test("a create fills in the metadata, keeps finalizers and discards the status", async () => {
      const created = await attachment.create({ ...HELD, status: { attached: true } });
      expect(created).toMatchObject({ status: 201, body: { kind: "VolumeAttachment", ...HELD } });
      expect(created.body.status).toEqual({ attached: false });
      expect(created.body.metadata.creationTimestamp).toMatch(/T\d\d:\d\d:\d\dZ$/);
      expect(created.dateMs % 1_000).toBe(0);
      expect((await attachment.get()).body).toEqual(created.body);
    });

    test("a name is taken until its object is gone, and the next object has another UID", async () => {
      const first = await attachment.create(HELD);
      expect(await attachment.create(HELD)).toMatchObject(refusal(409, "AlreadyExists"));
      await attachment.delete();
      expect((await attachment.create(HELD)).body.message).toMatch(/^object is being deleted/);
      await attachment.patch({ metadata: { finalizers: null } });
      expect((await attachment.create(HELD)).body.metadata.uid).not.toBe(first.body.metadata.uid);
    });

    test("a missing object is NotFound to every verb, whatever version is named", async () => {
      const stale = { metadata: { resourceVersion: "5" } };
      for (const response of [
        attachment.get(),
        attachment.patch(stale),
        attachment.patchStatus(stale),
        attachment.delete(),
      ]) {
        expect(await response).toMatchObject(refusal(404, "NotFound"));
      }
    });

    test("a merge patch merges maps, replaces lists and removes nulls", async () => {
      await attachment.create({ metadata: { annotations: { a: "1", b: "2" }, finalizers: [FINALIZER] }, spec: SPEC });
      const { body } = await attachment.patch({
        metadata: { annotations: { a: null, c: "3" }, finalizers: ["x.io/y"] },
      });
      expect(body.metadata.annotations).toEqual({ b: "2", c: "3" });
      expect(body.metadata.finalizers).toEqual(["x.io/y"]);
    });

    test("a write that changes nothing keeps its version and wakes no watch", async () => {
      const { body } = await attachment.create(HELD);
      const watch = attachment.watch({ resourceVersion: body.metadata.resourceVersion });
      expect(versionOf((await attachment.patch(HELD)).body)).toBe(versionOf(body));
      expect(versionOf((await attachment.patchStatus({ status: { attached: false } })).body)).toBe(versionOf(body));
      const changed = await attachment.patch({ metadata: { labels: { a: "b" } } });
      expect(versionOf(changed.body)).toBeGreaterThan(versionOf(body));
      expect(await seen(watch, 1)).toEqual([{ type: "MODIFIED", object: changed.body }]);
    });

    test("a stale version in a patch is a conflict, even when nothing would change", async () => {
      const { resourceVersion } = (await attachment.create(HELD)).body.metadata;
      expect((await attachment.patch({ metadata: { resourceVersion, labels: { a: "b" } } })).status).toBe(200);
      expect(await attachment.patch({ metadata: { resourceVersion } })).toMatchObject(refusal(409, "Conflict"));
      expect(await attachment.patchStatus({ metadata: { resourceVersion } })).toMatchObject(refusal(409, "Conflict"));
    });

    test("an attachment's status and metadata each change only through their own endpoint", async () => {
      await attachment.create(HELD);
      const both = (value) => ({
        metadata: { annotations: { by: value } },
        status: { attachmentMetadata: { by: value } },
      });
      await attachment.patch(both("main"));
      expect((await attachment.get()).body.status).toEqual({ attached: false });
      const { body } = await attachment.patchStatus(both("status"));
      expect([body.metadata.annotations.by, body.status.attachmentMetadata.by]).toEqual(["main", "status"]);
    });

    test("an attachment needs exactly one source, and its spec and UID never change", async () => {
      expect(await attachment.create({ spec: { ...SPEC, source: {} } })).toMatchObject(refusal(422, "Invalid"));
      await attachment.create(HELD);
      expect(await attachment.patch({ spec: { nodeName: "node-b" } })).toMatchObject(refusal(422, "Invalid"));
      expect(await attachment.patch({ metadata: { uid: "other" } })).toMatchObject(refusal(422, "Invalid"));
    });

    test.each(["attachError", "detachError"])("%s holds 1,024 bytes and an error code", async (field) => {
      await attachment.create(HELD);
      const record = (message) => attachment.patchStatus({ status: { [field]: { message, errorCode: 8 } } });
      expect(await record(`${"é".repeat(512)}x`)).toMatchObject(refusal(422, "Invalid"));
      const { status } = (await record("é".repeat(512))).body;
      expect(status[field].message).toHaveLength(512);
      expect(status[field].errorCode).toBe(keepsErrorCodes ? 8 : undefined);
    });

    test("a delete checks its preconditions", async () => {
      const { uid, resourceVersion } = (await attachment.create({ spec: SPEC })).body.metadata;
      for (const preconditions of [{ uid: "other" }, { uid, resourceVersion: "5" }]) {
        expect(await attachment.delete({ preconditions })).toMatchObject(refusal(409, "Conflict"));
      }
      expect((await attachment.delete({ preconditions: { uid, resourceVersion } })).status).toBe(200);
    });

    test("an immediate delete returns an attachment at the version of its removal, but a Status for a Node", async () => {
      const created = (await attachment.create({ spec: SPEC })).body;
      const watch = attachment.watch({ resourceVersion: created.metadata.resourceVersion });
      const { body } = await attachment.delete();
      expect(body.metadata.deletionTimestamp).toBeUndefined();
      expect(versionOf(body)).toBeGreaterThan(versionOf(created));
      expect(await seen(watch, 1)).toEqual([{ type: "DELETED", object: body }]);
      await node.create({});
      expect(await node.delete()).toMatchObject({ status: 200, body: { kind: "Status", status: "Success" } });
    });

    test("a finalizer holds a delete, which changes nothing when repeated and admits no new finalizer", async () => {
      await attachment.create(HELD);
      const first = await attachment.delete();
      expect(first).toMatchObject({ status: 200, body: { metadata: { deletionTimestamp: expect.any(String) } } });
      expect((await attachment.delete()).body).toEqual(first.body);
      const added = await attachment.patch({ metadata: { finalizers: [FINALIZER, "x.io/y"] } });
      expect(added).toMatchObject(refusal(422, "Invalid"));
      expect((await attachment.patchStatus({ status: { attached: true } })).body.status.attached).toBe(true);
    });

    test("removing the last finalizer answers with the old version, and watchers see the old finalizers", async () => {
      await attachment.create(HELD);
      const deleting = (await attachment.delete()).body;
      const watch = attachment.watch({ resourceVersion: deleting.metadata.resourceVersion });
      const { status, body } = await attachment.patch({ metadata: { finalizers: [] } });
      expect([status, versionOf(body), body.metadata.finalizers]).toEqual([200, versionOf(deleting), undefined]);
      const [event] = await seen(watch, 1);
      expect(event).toMatchObject({ type: "DELETED", object: HELD });
      expect(versionOf(event.object)).toBeGreaterThan(versionOf(deleting));
      expect((await attachment.get()).status).toBe(404);
    });

    test("a Node is created with its status, whose two lists change apart and vanish when empty", async () => {
      await node.create({ status: { volumesInUse: [ENTRY.name] } });
      const added = await node.patchStatus({ status: { volumesAttached: [ENTRY] } });
      expect(added.body.status).toMatchObject({ volumesInUse: [ENTRY.name], volumesAttached: [ENTRY] });
      expect((await node.patch({ status: { volumesAttached: null } })).body.status.volumesAttached).toEqual([ENTRY]);
      expect((await node.patchStatus({ status: { volumesAttached: [] } })).body.status.volumesAttached).toBeUndefined();
    });

    test("a Node's status endpoint also takes annotations, but not its spec", async () => {
      await node.create({ spec: {} });
      const { body } = await node.patchStatus({ metadata: { annotations: { a: "b" } }, spec: { unschedulable: true } });
      expect([body.metadata.annotations.a, body.spec.unschedulable]).toEqual(["b", undefined]);
    });

    test("volumesAttached belongs to whoever last changed it", async () => {
      // The real server tracks ownership only on objects that were born with a field to own.
      await node.create({ metadata: { labels: { a: "b" } } });
      const owners = async (fieldManager, volumesAttached) => {
        const { body } = await node.patchStatus({ status: { volumesAttached } }, { fieldManager });
        const entries = body.metadata.managedFields ?? [];
        return entries
          .filter(({ fieldsV1 }) => fieldsV1["f:status"]?.["f:volumesAttached"])
          .map(({ manager }) => manager);
      };
      expect(await owners("one", [ENTRY])).toEqual(["one"]);
      expect(await owners("two", [ENTRY])).toEqual(["one"]);
      expect(await owners("two", [{ ...ENTRY, name: "other" }])).toEqual(["two"]);
      expect(await owners("one", null)).toEqual([]);
    });

    test("a Lease is created by an update, and then needs its current version", async () => {
      const lease = at(transport, { resource: "leases", namespace: "default", name: "leader" });
      const held = (holderIdentity, resourceVersion?) => ({
        metadata: { name: "leader", resourceVersion },
        spec: { holderIdentity },
      });
      const created = await lease.update(held("a"));
      expect(created.status).toBe(201);
      const { resourceVersion } = created.body.metadata;
      expect(await lease.update(held("b"))).toMatchObject(refusal(422, "Invalid"));
      expect((await lease.update(held("b", resourceVersion))).body.spec).toEqual({ holderIdentity: "b" });
      expect(await lease.update(held("c", resourceVersion))).toMatchObject(refusal(409, "Conflict"));
    });

    test("only a scheduled pod is deleted gracefully, until the grace is cut to zero", async () => {
      await pod("loose").create({ spec: POD_SPEC });
      await pod("loose").delete();
      expect((await pod("loose").get()).status).toBe(404);
      await pod("bound").create({ spec: { ...POD_SPEC, nodeName: "node-a" } });
      await pod("bound").delete();
      expect((await pod("bound").get()).body).toMatchObject({
        metadata: { deletionGracePeriodSeconds: 30 },
        status: { phase: "Pending" },
      });
      await pod("bound").delete({ gracePeriodSeconds: 0 });
      expect((await pod("bound").get()).status).toBe(404);
    });

    test("pages come in name order, without kinds, from the moment of the first", async () => {
      for (const name of ["c", "a", "b"]) await pod(name).create({ spec: POD_SPEC });
      const first = (await pod("").list({ limit: "2" })).body;
      await pod("c").delete();
      await pod("d").create({ spec: POD_SPEC });
      const second = (await pod("").list({ limit: "2", continue: first.metadata.continue })).body;
      const names = [first, second].map(({ items }) => items.map(({ metadata }) => metadata.name));
      expect(names).toEqual([["a", "b"], ["c"]]);
      expect([first.kind, first.items[0].kind]).toEqual(["PodList", undefined]);
      expect([versionOf(second), second.metadata.continue]).toEqual([versionOf(first), undefined]);
    });

    test("a watch replays what followed a list, and a field selector narrows both", async () => {
      const fieldSelector = "spec.nodeName!=,status.phase!=Succeeded";
      await pod("loose").create({ spec: POD_SPEC });
      const { body } = await pod("").list({ fieldSelector });
      expect(body.items).toEqual([]);
      await pod("other").create({ spec: POD_SPEC });
      await pod("bound").create({ spec: { ...POD_SPEC, nodeName: "node-a" } });
      for (const phase of ["Running", "Succeeded"]) await pod("bound").patchStatus({ status: { phase } });
      const events = await seen(pod("").watch({ fieldSelector, resourceVersion: body.metadata.resourceVersion }), 3);
      const summary = events.map(({ type, object }) => `${type} ${object.metadata.name} ${object.status.phase}`);
      expect(summary).toEqual(["ADDED bound Pending", "MODIFIED bound Running", "DELETED bound Running"]);
      expect(versionOf(events[2].object)).toBeGreaterThan(versionOf(events[1].object));
    });

    test("an eviction begins a deletion, and only of the pod with its UID", async () => {
      const target = { resource: "pods", namespace: "default", name: "web", subresource: "eviction" } as const;
      const evict = async (uid) => {
        const body = {
          apiVersion: "policy/v1",
          kind: "Eviction",
          metadata: { name: "web" },
          deleteOptions: { preconditions: { uid } },
        };
        return (await transport.request({ ...target, verb: "create", body, timeoutMs: 10_000 })).status;
      };
      expect(await evict("none")).toBe(404);
      const { uid } = (await pod("web").create({ spec: { ...POD_SPEC, nodeName: "node-a" } })).body.metadata;
      // For a pod that is Pending, the real server spends ten seconds on retries before it reports the conflict.
      await pod("web").patchStatus({ status: { phase: "Running" } });
      expect([await evict("another"), await evict(uid)]).toEqual([409, 201]);
      expect((await pod("web").get()).body.metadata.deletionGracePeriodSeconds).toBe(30);
    });

    test("a watch ends cleanly at its timeout, after a bookmark if it asked for them", async () => {
      const { resourceVersion } = (await attachment.create(HELD)).body.metadata;
      const plain = attachment.watch({ resourceVersion, timeoutSeconds: "4" });
      const marked = attachment.watch({ resourceVersion, timeoutSeconds: "4", allowWatchBookmarks: "true" });
      const changed = await attachment.patch({ metadata: { labels: { a: "b" } } });
      expect([(await plain.ended).status, (await marked.ended).status]).toEqual([200, 200]);
      expect(plain.events.map(({ type }) => type)).toEqual(["MODIFIED"]);
      expect(marked.events.at(-1)).toMatchObject({ type: "BOOKMARK", object: { kind: "VolumeAttachment" } });
      expect(versionOf(marked.events.at(-1).object)).toBeGreaterThanOrEqual(versionOf(changed.body));
    });

    test("a watch from a forgotten version gets 410 as an event, and then ends cleanly", async () => {
      const { resourceVersion } = (await attachment.create(HELD)).body.metadata;
      for (const step of ["1", "2"]) await attachment.patch({ metadata: { labels: { step } } });
      await forget();
      await vi.waitFor(async () => expect((await attachment.list()).status).toBe(200), { timeout: 10_000 });
      const watch = attachment.watch({ resourceVersion, timeoutSeconds: "10" });
      expect((await watch.ended).status).toBe(200);
      expect(watch.events).toMatchObject([{ type: "ERROR", object: { code: 410, reason: "Expired" } }]);
    });
  });
}
