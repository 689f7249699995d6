// Kubernetes' protobuf, read straight into the JSON that it stands for. A field that is not asked for is stepped over
// by its length. protobufjs's own decoders would need a second pass for the times and the inlined messages.
import protobuf from "protobufjs/minimal.js";
import { type Fields, fields } from "../../../core/facts/fields.ts";

export const PROTOBUF = "application/vnd.kubernetes.protobuf";

type Reader = protobuf.Reader;
type Target = Record<string, unknown>;

export interface Value {
  readonly wireType: number;
  readonly shape?: Shape;
  readonly isList?: boolean;
  read(reader: Reader): unknown;
}

/** By field number: the name in JSON, or `INLINED`, and how to read it. */
export type Shape = Readonly<Record<number, readonly [string, Value]>>;
/** For a message whose fields are its parent's in JSON. */
export const INLINED = "";

const VARINT = 0;
const DELIMITED = 2;
const MAGIC = Buffer.from("k8s\0");
const LARGEST_DATE_MS = 8.64e15;

export const string: Value = { wireType: DELIMITED, read: (reader) => reader.string() };
export const bool: Value = { wireType: VARINT, read: (reader) => reader.bool() };
export const int: Value = {
  wireType: VARINT,
  read: (reader) => protobuf.util.LongBits.from(reader.int64()).toNumber(),
};
const bytes: Value = { wireType: DELIMITED, read: (reader) => reader.bytes() };

export function message(shape: Shape): Value {
  return { wireType: DELIMITED, shape, read: (reader) => readFields(reader, reader.uint32() + reader.pos, shape) };
}

export function list(value: Value): Value {
  return { ...value, isList: true };
}

const timestamp = message({ 1: ["seconds", int] });

export const time: Value = {
  wireType: DELIMITED,
  read(reader) {
    const { seconds } = fields(timestamp.read(reader));
    if (typeof seconds !== "number") return null;
    return new Date(Math.max(-LARGEST_DATE_MS, Math.min(LARGEST_DATE_MS, seconds * 1_000))).toISOString();
  },
};

function readFields(reader: Reader, end: number, shape: Shape): Target {
  const target: Target = {};
  if (end > reader.len) throw new RangeError("a message is longer than what holds it");
  while (reader.pos < end) {
    const tag = reader.uint32();
    const field = shape[tag >>> 3];
    if (field === undefined) {
      reader.skipType(tag & 7);
      continue;
    }
    const [name, value] = field;
    if ((tag & 7) !== value.wireType) throw new TypeError(`${name} is of another type`);
    const read = value.read(reader);
    if (name === INLINED) Object.assign(target, read);
    else if (!value.isList) target[name] = read;
    else if (Array.isArray(target[name])) target[name].push(read);
    else target[name] = [read];
  }
  if (reader.pos !== end) throw new RangeError("a field is longer than its message");
  return target;
}

const ENVELOPE: Shape = { 1: ["type", message({ 2: ["kind", string] })], 2: ["raw", bytes], 3: ["encoding", string] };
const STATUS: Shape = { 3: ["message", string], 4: ["reason", string], 6: ["code", int] };

export interface Kind {
  readonly name: string;
  readonly shape: Shape;
}

export const STATUS_KIND: Kind = { name: "Status", shape: STATUS };

export function listOf(kind: string, item: Shape): Kind {
  const metadata = message({ 2: ["resourceVersion", string], 3: ["continue", string] });
  return { name: `${kind}List`, shape: { 1: ["metadata", metadata], 2: ["items", list(message(item))] } };
}

export function isProtobuf(body: Buffer): boolean {
  return MAGIC.equals(body.subarray(0, MAGIC.length));
}

/** Undefined unless the body is whole and of this kind: half a list would make the other half's volumes look unwanted. */
export function readProtobuf(body: Buffer, kind: Kind): Fields | undefined {
  const read = (source: Uint8Array, shape: Shape): Fields =>
    readFields(protobuf.Reader.create(source), source.length, shape);
  try {
    const { type, raw, encoding } = read(body.subarray(MAGIC.length), ENVELOPE);
    const isReadable = fields(type).kind === kind.name && raw instanceof Uint8Array && !encoding;
    return isReadable ? read(raw, kind.shape) : undefined;
  } catch {
    return undefined;
  }
}
