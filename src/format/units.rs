//! Offsets, timestamps and leader epochs. Each has its own type, so that the compiler keeps them apart.

use std::fmt;
use std::num::ParseIntError;
use std::ops::{Add, Range, Sub};
use std::str::FromStr;

/// A byte's place in its file. Sizes have the same type, and no other unit converts to it.
pub type Position = u64;

/// Offsets in a row, without the end. Messages and JSON show the first and the last instead.
pub type OffsetRange = Range<Offset>;

/// Reads, prints and serialises as the bare number.
macro_rules! unit {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub $number);

        impl $name {
            #[inline(always)]
            pub const fn from_be_bytes(bytes: [u8; size_of::<$number>()]) -> Self {
                Self(<$number>::from_be_bytes(bytes))
            }

            pub const fn to_be_bytes(self) -> [u8; size_of::<$number>()] {
                self.0.to_be_bytes()
            }

            /// Kafka stores -1 where it has no value.
            #[inline(always)]
            pub const fn is_set(self) -> bool {
                self.0 >= 0
            }


        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(&self.0, out)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                fmt::Display::fmt(self, out)
            }
        }

        impl FromStr for $name {
            type Err = ParseIntError;

            fn from_str(text: &str) -> Result<Self, ParseIntError> {
                text.parse().map(Self)
            }
        }
    };
}

/// Adding a distance, and taking the distance between two values. A damaged file can contain any
/// number, so the operators stop at the ends of the range and never panic.
macro_rules! distances {
    ($name:ident) => {
        impl $name {
            pub const MIN: Self = Self(i64::MIN);
            pub const MAX: Self = Self(i64::MAX);

            /// As Kafka computes it, which matters where its result must be shown.
            #[inline(always)]
            pub const fn wrapping_add(self, distance: i64) -> Self {
                Self(self.0.wrapping_add(distance))
            }
        }

        impl Add<i64> for $name {
            type Output = Self;

            #[inline(always)]
            fn add(self, distance: i64) -> Self {
                Self(self.0.saturating_add(distance))
            }
        }

        impl Sub<i64> for $name {
            type Output = Self;

            #[inline(always)]
            fn sub(self, distance: i64) -> Self {
                Self(self.0.saturating_sub(distance))
            }
        }

        impl Sub for $name {
            type Output = i64;

            #[inline(always)]
            fn sub(self, earlier: Self) -> i64 {
                self.0.saturating_sub(earlier.0)
            }
        }
    };
}

unit! {
    /// A record's place in its partition.
    Offset(i64)
}
unit! {
    /// Milliseconds since 1970.
    Timestamp(i64)
}
unit! {
    /// Counts the leaders of a partition, or of the metadata quorum.
    LeaderEpoch(i32)
}
distances!(Offset);
distances!(Timestamp);

impl Offset {
    pub const ZERO: Self = Self(0);
    pub const NONE: Self = Self(-1);

    /// The distance from `earlier`, as Kafka computes it.
    #[inline(always)]
    pub const fn wrapping_sub(self, earlier: Self) -> i64 {
        self.0.wrapping_sub(earlier.0)
    }

    /// Whether one flipped bit would turn it into `other`.
    pub fn differs_in_one_bit(self, other: Self) -> bool {
        (self.0 ^ other.0).count_ones() == 1
    }
}

impl Timestamp {
    pub const NONE: Self = Self(-1);
}

impl LeaderEpoch {
    pub const NONE: Self = Self(-1);
}

/// The first and the last offset of a range, as JSON has them.
pub fn first_and_last(offsets: &OffsetRange) -> [Offset; 2] {
    [offsets.start, offsets.end - 1]
}
