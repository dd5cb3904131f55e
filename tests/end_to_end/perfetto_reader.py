"""Reads a native Perfetto export strictly, with the protobuf library and Perfetto's field numbers."""

from collections import defaultdict

from chrome_reader import Event, Timeline
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, unknown_fields

BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4
STACK_SEQUENCE = 2

# Each field is name:number:type, with * if it is repeated.
SCHEMA = {
    "Trace": "packet:1:*Packet",
    "Packet": "time:8:uint64 sequence:10:uint32 event:11:Event interned:12:Interned "
    "flags:13:uint32 track:60:Track",
    "Track": "uuid:1:uint64 name:2:string process:3:Process thread:4:Thread parent:5:uint64 "
    "counter:8:Counter",
    "Process": "pid:1:int32 name:6:string",
    "Thread": "pid:1:int32 tid:2:int32 name:5:string",
    "Counter": "unit:3:int32",
    "Event": "category:3:*uint64 annotation:4:*Annotation type:9:int32 name:10:uint64 track:11:uint64 "
    "integer:30:int64 real:44:double flow:47:*fixed64 terminating:48:*fixed64",
    "Annotation": "name:1:uint64 bool:2:bool uint:3:uint64 int:4:int64 double:5:double entry:11:*Annotation "
    "element:12:*Annotation text:17:uint64",
    "Interned": "category:1:*Text name:2:*Text key:3:*Text text:29:*Text",
    "Text": "iid:1:uint64 text:2:bytes",
}


def message_class(root, schema):
    """Returns the protobuf class of the message `root`, in a schema of the form of SCHEMA."""
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="trace.proto", package="perfetto")
    for name, fields in schema.items():
        message = file.message_type.add(name=name)
        for key, number, kind in (field.split(":") for field in fields.split()):
            added = message.field.add(name=key, number=int(number))
            added.label, kind = (
                (kinds.LABEL_REPEATED, kind[1:]) if kind[0] == "*" else (kinds.LABEL_OPTIONAL, kind)
            )
            added.type = getattr(kinds, "TYPE_MESSAGE" if kind in schema else f"TYPE_{kind.upper()}")
            if kind in schema:
                added.type_name = f".perfetto.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"perfetto.{root}"))


Trace = message_class("Trace", SCHEMA)


class Reader:
    def __init__(self):
        self.texts, self.clearings, self.ranks, self.tracks = None, 0, {}, {}
        self.events, self.open, self.latest = [], defaultdict(list), defaultdict(int)
        self.flows = defaultdict(dict)

    def intern(self, packet):
        assert packet.sequence == 1 and packet.flags in (2, 3)
        if packet.flags == 3:
            self.texts, self.clearings = defaultdict(dict), self.clearings + 1
        for field, entries in packet.interned.ListFields():
            for entry in entries:
                assert entry.iid > 0 and entry.iid not in self.texts[field.name]
                self.texts[field.name][entry.iid] = entry.text.decode("utf-8")

    def describe(self, track):
        if track.HasField("process"):
            assert track.process.name.split()[:2] == ["rank", str(track.process.pid - 1)]
            self.ranks[track.uuid] = track.process.pid - 1
        elif track.HasField("thread"):
            assert track.thread.pid - 1 in self.ranks.values() and track.thread.tid == track.uuid
            self.tracks[track.uuid] = (track.thread.pid - 1, track.thread.name, False)
        else:
            self.tracks[track.uuid] = (self.ranks[track.parent], track.name, track.HasField("counter"))
        assert (track.uuid in self.ranks) != (track.uuid in self.tracks)

    def arguments(self, annotations):
        found = {self.texts["key"][annotation.name]: self.value(annotation) for annotation in annotations}
        assert len(found) == len(annotations)
        return found

    def value(self, annotation):
        ((kind, value),) = [(f.name, value) for f, value in annotation.ListFields() if f.name != "name"]
        if kind == "element":
            return [self.arguments(element.entry) for element in value]
        return self.texts["text"][value] if kind == "text" else value

    def add(self, time, message, position):
        rank, title, is_counter = self.tracks[message.track]
        assert is_counter == (message.type == COUNTER) and time >= self.latest[message.track]
        self.latest[message.track] = time
        if message.type == END:
            event = self.open[message.track].pop()
            event.end = time
        elif message.type == COUNTER:
            value = message.real if message.HasField("real") else message.integer
            event = Event("C", title, "counter", rank, message.track, time, time, {"value": value})
        else:
            (category,) = (self.texts["category"][iid] for iid in message.category)
            phase, name = {BEGIN: "X", INSTANT: "i"}[message.type], self.texts["name"][message.name]
            event = Event(
                phase, name, category, rank, message.track, time, time, self.arguments(message.annotation)
            )
        if message.type != END and not (is_counter and title.startswith("os: ")):
            self.events.append(event)
        if message.type == BEGIN:
            self.open[message.track].append(event)
        for end, ids in enumerate([message.flow, message.terminating]):
            for flow in ids:
                assert end not in self.flows[flow]
                self.flows[flow][end] = ((time, position, end), event)


def read(data):
    """Arrows have no names here, and the origin is unknown. Stack samples and readings are passed over."""
    reader = Reader()
    for position, packet in enumerate(Trace.FromString(data).packet):
        if packet.sequence == STACK_SEQUENCE:
            continue
        assert not unknown_fields.UnknownFieldSet(packet) and not unknown_fields.UnknownFieldSet(packet.event)
        reader.intern(packet)
        if packet.HasField("track"):
            reader.describe(packet.track)
        else:
            reader.add(packet.time, packet.event, position)
    assert not any(reader.open.values()) and all(flow[0][0] < flow[1][0] for flow in reader.flows.values())
    for event in reader.events:
        event.track = reader.tracks[event.track][1]
    return Timeline(None, reader.events, [(None, flow[0][1], flow[1][1]) for flow in reader.flows.values()])
