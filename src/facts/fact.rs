//! A value that is known, or unknown with a reason.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact<T> {
    Known(T),
    Unknown(Unknown),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    MetadataLogNotGiven,
    /// A ZooKeeper broker, or files that belong to no node.
    NoKraftMetadata,
    MetadataIncomplete,
    /// The other voters may have more.
    MetadataBehind,
    NotInMetadata,
    NoNodeId,
    NotRead,
}

impl<T> Fact<T> {
    pub fn known(&self) -> Option<&T> {
        match self {
            Self::Known(value) => Some(value),
            Self::Unknown(_) => None,
        }
    }

    pub fn or_unknown(value: Option<T>, reason: Unknown) -> Self {
        value.map_or(Self::Unknown(reason), Self::Known)
    }

    pub fn and_then<U>(self, derive: impl FnOnce(T) -> Fact<U>) -> Fact<U> {
        match self {
            Self::Known(value) => derive(value),
            Self::Unknown(reason) => Fact::Unknown(reason),
        }
    }

    pub fn map<U>(self, derive: impl FnOnce(T) -> U) -> Fact<U> {
        self.and_then(|value| Fact::Known(derive(value)))
    }
}

impl fmt::Display for Unknown {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::MetadataLogNotGiven => "the node's metadata log was not given",
            Self::NoKraftMetadata => "there is no KRaft metadata here",
            Self::MetadataIncomplete => "the metadata log cannot be replayed to its end",
            Self::MetadataBehind => "this node's metadata is behind its logs",
            Self::NotInMetadata => "the metadata has no such partition",
            Self::NoNodeId => "no meta.properties gives the node id",
            Self::NotRead => "not all of the log was read",
        })
    }
}
