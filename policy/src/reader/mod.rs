//! This module reads TOML in such a way that each fault can name its line. It knows no table.

mod document;
mod value;

#[cfg(test)]
pub(crate) use self::document::LINES_SOUGHT;
pub use self::document::{MAX_FILE_BYTES, VERSION};
pub(crate) use self::document::{check_version, error_at, parse_toml};
pub(crate) use self::value::{File, Listing, Table, Value, nearest};
