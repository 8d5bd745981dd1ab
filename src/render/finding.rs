//! A finding as JSON.

use serde::ser::SerializeStruct;

use super::consequence::next_start;
use super::remedy::remedy;
use crate::finding::Finding;
use crate::format::first_and_last;
use crate::sys::path::Shown;

impl serde::Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Finding", 9)?;
        object.serialize_field("code", self.code())?;
        object.serialize_field("severity", &self.severity)?;
        object.serialize_field("path", &self.path.shown())?;
        object.serialize_field("related", &self.related.iter().map(|path| path.shown()).collect::<Vec<_>>())?;
        object.serialize_field("position", &self.position())?;
        object.serialize_field("offsets", &self.offsets.as_ref().map(first_and_last))?;
        object.serialize_field("message", &self.message)?;
        object.serialize_field("next_start", &self.consequence.as_ref().map(next_start))?;
        object.serialize_field("remedy", &remedy(self))?;
        object.end()
    }
}
