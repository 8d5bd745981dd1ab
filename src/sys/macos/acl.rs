//! The ACLs of a file. See acl(3).

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::io;
use std::path::Path;

use crate::sys::or_here;

/// macOS has no POSIX ACLs.
pub fn posix(_: &Path) -> io::Result<Vec<u8>> {
    Ok(Vec::new())
}

/// Whether `ls -le` lists entries, which may grant what the mode does not.
#[allow(unsafe_code)]
pub fn has_other_kind(path: &Path) -> bool {
    const ACL_TYPE_EXTENDED: c_uint = 0x100;
    unsafe extern "C" {
        fn acl_get_file(path: *const c_char, kind: c_uint) -> *mut c_void;
        fn acl_free(acl: *mut c_void) -> c_int;
    }
    let Ok(path) = CString::new(or_here(path).as_os_str().as_encoded_bytes()) else { return false };
    // SAFETY: `path` ends with a NUL, and only an ACL that was returned is freed.
    unsafe {
        let acl = acl_get_file(path.as_ptr(), ACL_TYPE_EXTENDED);
        !acl.is_null() && acl_free(acl) == 0
    }
}
