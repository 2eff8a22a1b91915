//! This module is the means by which each key of the policy is defined once.
//!
//! A module of `tables` defines its table with [`table!`]. From that one definition come the
//! struct, its reader, the list of known keys and the JSON Schema. An entry looks like this:
//!
//! ```text
//! key ask_timeout: Duration {
//!     about: "How long a connection is held for an answer.",
//!     form: DURATION,
//!     default: "2m",
//! }
//! ```
//!
//! | Entry | Defines |
//! |---|---|
//! | `key NAME: TYPE { … }` | A key, and the field that holds it. `key NAME as FIELD` renames the field. |
//! | `part NAME: TYPE { … }` | A key with no field of its own. A function reads it, as `keys.NAME().read()`. |
//! | `field NAME: TYPE = FUNCTION;` | A field that a function makes from such parts. |
//! | `check FUNCTION;` | A check of several keys together. |
//!
//! | In the braces, in this order | Means |
//! |---|---|
//! | `about` | The description in the schema, which also documents the field. |
//! | `form` | A [`Form`], which reads the value and gives its type in the schema. |
//! | `required: true` | The key must be written. Its first example is the hint when it is not. |
//! | `default` | The value of a key that is not written. Without this, it is the type's default. |
//! | `examples` | Values for the schema. A key needs these, a default or a choice of words. |
//!
//! Keys are listed in the order of their entries. Fields and checks run in the order of theirs, and
//! the first fault is the one that is reported.

pub(crate) mod declared;
pub(crate) mod define;
pub(crate) mod form;
pub(crate) mod forms;
pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod shapes;

pub(crate) use self::declared::Declared;
pub(crate) use self::define::{keys, table};
pub(crate) use self::form::{Choice, Count, Form, List, Named, Plain, Referring};
pub(crate) use self::key::{Keys, read_empty_table};
