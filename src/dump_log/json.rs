//! Messages as Kafka's JSON converters print them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::output::{Output, put};
use crate::format::message::typed::{GroupMetadataValue, Named};
use crate::format::message::{Entry, Frame, Message, Struct, Value};

const TRANSACTION_STATES: [&str; 8] = [
    "Empty",
    "Ongoing",
    "PrepareCommit",
    "PrepareAbort",
    "CompleteCommit",
    "CompleteAbort",
    "Dead",
    "PrepareEpochFence",
];

pub fn print(message: &Message, out: &mut Output) {
    let is_consumer_group = GroupMetadataValue::of(message).is_some_and(|group| group.protocol_type == "consumer");
    object(&message.body, out, |entry, out| match (entry.field.name, entry.value) {
        ("members", Value::List(members)) if is_consumer_group => {
            let members = members.iter().filter_map(Value::as_struct);
            list(members, out, |member, out| object(member, out, member_field));
        }
        ("transactionStatus", Value::Int(status)) => match TRANSACTION_STATES.get(*status as usize) {
            Some(name) => string(name, out),
            None => put!(out, "\"", *status, "\""),
        },
        (_, other) => value(other, out),
    });
}

fn member_field(entry: Entry, out: &mut Output) {
    let frame = match (entry.field.name, entry.value) {
        ("subscription", Value::Bytes(bytes)) => Frame::subscription(bytes).ok(),
        ("assignment", Value::Bytes(bytes)) => Frame::assignment(bytes).ok(),
        _ => None,
    };
    match frame.and_then(|frame| frame.decode_any_version().ok()) {
        Some(message) => print(&message, out),
        None => value(entry.value, out),
    }
}

fn object(fields: &Struct, out: &mut Output, field: impl Fn(Entry, &mut Output)) {
    put!(out, "{");
    for (index, entry) in fields.entries().filter(|entry| !entry.is_tagged_default()).enumerate() {
        put!(out, if index == 0 { "\"" } else { ",\"" }, entry.field.name, "\":");
        field(entry, out);
    }
    put!(out, "}");
}

fn list<T>(elements: impl Iterator<Item = T>, out: &mut Output, element: impl Fn(T, &mut Output)) {
    put!(out, "[");
    for (index, item) in elements.enumerate() {
        put!(out, if index == 0 { "" } else { "," });
        element(item, out);
    }
    put!(out, "]");
}

fn value(shown: &Value, out: &mut Output) {
    match shown {
        Value::Null => put!(out, "null"),
        Value::Bool(truth) => put!(out, *truth),
        Value::Int(number) => put!(out, *number),
        Value::Float(number) => put!(out, double(*number).as_str()),
        Value::Uuid(id) => string(&id.to_string(), out),
        Value::Text(text) => string(text, out),
        Value::Bytes(bytes) => string(&STANDARD.encode(bytes), out),
        Value::List(values) => list(values.iter(), out, value),
        Value::Struct(fields) => object(fields, out, plain_field),
    }
}

fn plain_field(entry: Entry, out: &mut Output) {
    value(entry.value, out);
}

/// Jackson's escapes have upper-case digits.
fn string(text: &str, out: &mut Output) {
    put!(out, "\"");
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => out.buffer.extend(byte.escape_ascii()),
            0x08 => put!(out, "\\b"),
            0x0c => put!(out, "\\f"),
            ..0x20 => put!(out, format!("\\u{byte:04X}").as_str()),
            _ => out.buffer.push(byte),
        }
    }
    put!(out, "\"");
}

/// `Double.toString`, quoted where it is no JSON number.
fn double(number: f64) -> String {
    if !number.is_finite() {
        return format!("\"{number}\"").replace("inf", "Infinity");
    }
    if number == 0.0 || (1e-3..1e7).contains(&number.abs()) {
        return format!("{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_read_as_in_java() {
        let numbers = [1024.0, 9_999_999.0, 1e7, 10_485_760.0, 0.001, 0.00025, -0.0, f64::NAN, f64::NEG_INFINITY];
        let texts =
            ["1024.0", "9999999.0", "1.0E7", "1.048576E7", "0.001", "2.5E-4", "-0.0", "\"NaN\"", "\"-Infinity\""];
        assert_eq!(numbers.map(double), texts);
    }

    #[test]
    fn strings_are_escaped_as_by_jackson() {
        let mut out = Output::default();
        string("\"\\/\x08\x0c\n\r\t\x1f\x7f'ü", &mut out);
        assert_eq!(out.buffer, "\"\\\"\\\\/\\b\\f\\n\\r\\t\\u001F\x7f'ü\"".as_bytes());
    }
}
