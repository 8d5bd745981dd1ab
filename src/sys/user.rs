//! Users and their groups, and what the user who runs this process may do.

use std::process::Command;
use std::str::FromStr;
use std::sync::LazyLock;

use super::os;
pub use super::os::file::is_immutable;
pub use super::os::user::ensure_writable;

/// The user id, then the primary group and the other groups.
static IDS: LazyLock<(u32, Vec<u32>)> = LazyLock::new(os::user::ids);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    /// The primary group first.
    pub groups: Vec<u32>,
    pub knows_all_groups: bool,
}

impl User {
    /// The one who runs this process.
    pub fn caller() -> Self {
        Self { uid: id(), groups: IDS.1.clone(), knows_all_groups: true }
    }
}

/// `NAME`, `UID` or `UID:GID,GID`. A bare number may be from another machine, so its groups are not looked up.
impl FromStr for User {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (user, listed) = text.split_once(':').map_or((text, None), |(user, groups)| (user, Some(groups)));
        let listed = listed.map(|groups| numbers(groups, ',').ok_or("give the groups as numbers, such as 1000:1000,0"));
        let listed = listed.transpose()?;
        if let Ok(uid) = user.parse() {
            return Ok(Self { uid, knows_all_groups: listed.is_some(), groups: listed.unwrap_or_default() });
        }
        // A static binary cannot load the modules that look users up in LDAP, but `id` can.
        let look_up = |option| {
            let output = Command::new("id").args([option, "--", user]).output().ok()?;
            numbers(str::from_utf8(&output.stdout).ok()?.trim(), ' ')
        };
        let found = look_up("-u").zip(listed.or_else(|| look_up("-G")));
        let (uid, groups) = found.ok_or("this machine knows no such user. Give UID or UID:GID,GID")?;
        Ok(Self { uid: uid[0], groups, knows_all_groups: true })
    }
}

/// Never an empty list.
fn numbers(text: &str, separator: char) -> Option<Vec<u32>> {
    text.split(separator).map(|number| number.parse().ok()).collect()
}

pub fn id() -> u32 {
    IDS.0
}

pub fn is_root() -> bool {
    id() == 0
}

/// Whether this user may give a file of their own to that group.
pub fn may_set_group(gid: u32) -> bool {
    is_root() || IDS.1.contains(&gid)
}
