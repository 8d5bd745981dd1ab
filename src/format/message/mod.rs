//! One decoder and one encoder for every message that Kafka defines in JSON and stores on disk. `table.json` has
//! the layouts, and `tools/message_table.py RELEASE` brings it up to date.
//!
//! 1. A constructor of [`Frame`] reads a record's prefix: the type and the version.
//! 2. [`Frame::decode`] gives a [`Message`]. Of the three kinds of [`Undecoded`], only `Malformed` is
//!    damage: newer releases and other vendors have types and versions of their own.
//! 3. A struct of [`typed`] gives a message's fields by name, and [`Struct::entries`] lists them all in
//!    definition order. A field that the version lacks, or a tag that was left out, has its default.
//! 4. [`to_json`] shows a message to people.
//! 5. [`Message::encode`] gives the bytes back, with the frame. A struct of [`typed`] makes a new message, or
//!    changes a decoded one.
//!
//! Values borrow from the record. Nesting is as deep as the table's, never as the bytes ask, and a
//! message has a bounded number of values.

mod decode;
mod encode;
mod frame;
mod json;
mod offset_commit;
mod schema;
mod secrets;
#[cfg(test)]
mod tests;
pub mod typed;
mod value;

pub use {
    frame::{Coordinator, Frame, Undecoded},
    json::to_json,
    offset_commit::{OffsetKey, OffsetValue},
    schema::{Family, Field, Kind, Schema},
    secrets::{REDACTED, Secrets, is_public_config},
    value::{Entry, Message, Struct, Value},
};
