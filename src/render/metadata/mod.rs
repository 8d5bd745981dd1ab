//! The cluster's metadata, as tables and as JSON.

mod json;
mod text;
mod view;

pub use json::json;
pub use text::text;
pub use view::View;
pub(super) use view::{ACL_FIELDS, acl_fields, config_resource, mechanism, quota_entity};
