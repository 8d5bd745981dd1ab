//! Kafka's release numbers, and the two places where a cluster can keep its metadata.

use std::fmt;
use std::str::FromStr;

/// Major, minor and patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u16, pub u16, pub u16);

/// One of these releases, both ends included. A disk seldom shows which.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Releases {
    pub earliest: Release,
    pub latest: Release,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    ZooKeeper,
    /// A ZooKeeper broker that also follows a KRaft quorum.
    Migrating,
    Kraft,
}

const LAST_PATCH: u16 = u16::MAX;

/// The highest stable `metadata.version` of each minor release.
const METADATA_VERSIONS: [(i16, u16, u16); 12] = [
    (7, 3, 3),
    (8, 3, 4),
    (11, 3, 5),
    (14, 3, 6),
    (19, 3, 7),
    (20, 3, 8),
    (21, 3, 9),
    (25, 4, 0),
    (27, 4, 1),
    (29, 4, 2),
    (30, 4, 3),
    (33, 4, 4),
];

impl Release {
    /// The oldest and the newest release whose start is modelled.
    pub const OLDEST: Self = Self(2, 8, 0);
    pub const NEWEST: Self = Self(4, 4, LAST_PATCH);

    /// It is shown without a patch.
    pub fn minor_release(self) -> Self {
        Self(self.0, self.1, LAST_PATCH)
    }
}

impl Releases {
    /// Every release up to the newest that is modelled.
    pub const ANY: Self = Self { earliest: Release(0, 0, 0), latest: Release::NEWEST };

    pub fn from_release(earliest: Release) -> Self {
        Self { earliest, ..Self::ANY }
    }

    /// Up to the last patch of that minor release.
    pub fn up_to(major: u16, minor: u16) -> Self {
        Self { latest: Release(major, minor, LAST_PATCH), ..Self::ANY }
    }

    /// Those that can run a cluster at this `metadata.version`.
    pub fn supporting(level: i16) -> Self {
        let first = METADATA_VERSIONS.iter().find(|(highest, ..)| *highest >= level);
        let (_, major, minor) = first.unwrap_or(&METADATA_VERSIONS[METADATA_VERSIONS.len() - 1]);
        Self::from_release(Release(*major, *minor, 0))
    }

    /// Those whose highest `metadata.version` this is. Unstable versions and vendors' builds lie between two releases.
    pub fn with_highest(level: i16) -> Self {
        let Release(major, minor, _) = Self::supporting(level).earliest;
        let below = METADATA_VERSIONS.iter().rfind(|(highest, ..)| *highest <= level);
        let earliest = below.map_or(Release(3, 0, 0), |(_, major, minor)| Release(*major, *minor, 0));
        Self { earliest, ..Self::up_to(major, minor) }
    }

    /// The highest `metadata.version` that all of them support, if they have any.
    pub fn surest_metadata_version(self) -> i16 {
        let supported = METADATA_VERSIONS.iter().rfind(|(_, major, minor)| self.are_from(Release(*major, *minor, 0)));
        supported.unwrap_or(&METADATA_VERSIONS[0]).0
    }

    /// Those that are in both. `None` if the two contradict each other.
    pub fn and(self, other: Self) -> Option<Self> {
        let both = Self { earliest: self.earliest.max(other.earliest), latest: self.latest.min(other.latest) };
        (both.earliest <= both.latest).then_some(both)
    }

    /// Whether every one of them is that release or a later one.
    pub fn are_from(self, release: Release) -> bool {
        self.earliest >= release
    }

    /// Whether any of them is.
    pub fn may_be_from(self, release: Release) -> bool {
        self.latest >= release
    }
}

/// `3.9` stands for all of its patches. Before 1.0, a release had four numbers.
impl FromStr for Releases {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split('.').map(str::parse::<u16>).collect::<Result<Vec<_>, _>>().as_deref() {
            Ok(&[major, minor]) => Ok(Self { earliest: Release(major, minor, 0), ..Self::up_to(major, minor) }),
            Ok(&[major, minor, patch] | &[major @ 0, minor, patch, _]) => {
                Ok(Self { earliest: Release(major, minor, patch), latest: Release(major, minor, patch) })
            }
            _ => Err("write a release of Apache Kafka, such as 3.9 or 3.9.1"),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self(major, minor, LAST_PATCH) => write!(out, "{major}.{minor}"),
            Self(major, minor, patch) => write!(out, "{major}.{minor}.{patch}"),
        }
    }
}

impl fmt::Display for Releases {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { earliest, latest } = *self;
        let first = if earliest.2 == 0 && earliest != latest { earliest.minor_release() } else { earliest };
        match () {
            _ if first == latest => write!(out, "{latest}"),
            _ if earliest == Self::ANY.earliest => write!(out, "{latest} or earlier"),
            _ if earliest.minor_release() == latest => write!(out, "{earliest} or a later {latest}"),
            _ => write!(out, "{first} to {latest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registration_names_a_minor_release_or_its_two_neighbours() {
        let named = [1, 7, 14, 19, 21, 22, 33, 40].map(|level| Releases::with_highest(level).to_string());
        assert_eq!(named, ["3.0 to 3.3", "3.3", "3.6", "3.7", "3.9", "3.9 to 4.0", "4.4", "4.4"]);
    }

    #[test]
    fn reads_what_people_call_a_release() {
        let read = |text: &str| text.parse::<Releases>().ok().map(|releases| releases.to_string());
        assert_eq!(["3.9", "3.7.0", "0.10.2.2"].map(|text| read(text).unwrap()), ["3.9", "3.7.0", "0.10.2"]);
        assert_eq!(["", "4", "3.x", "3.9.1.1", "3.9-IV0"].map(read), [const { None }; 5]);
    }

    #[test]
    fn a_minor_release_may_or_may_not_have_the_fix_of_a_patch() {
        let (minor, fix) = ("3.7".parse::<Releases>().unwrap(), Release(3, 7, 1));
        assert_eq!((minor.are_from(fix), minor.may_be_from(fix)), (false, true));
        assert_eq!(minor.and(Releases::from_release(fix)).unwrap().to_string(), "3.7.1 or a later 3.7");
        assert_eq!(minor.and(Releases::up_to(3, 6)), None);
    }
}
