//! This module holds the macros that define a table. The parent module describes their entries.

/// Defines the keys of a table that has no struct of its own. Every entry is a `part`.
///
/// It makes a type that implements `Keys`, with one method for each key.
macro_rules! keys {
    (
        $keys:ident for $path:literal $(, about: $table_about:literal)?;
        $(part $name:ident: $type:ty {
            about: $about:literal,
            form: $form:expr,
            $(required: $required:literal,)?
            $(default: $default:tt,)?
            $(examples: $examples:tt,)?
        })*
    ) => {
        #[doc = concat!("This type reads the keys of `[", $path, "]`.")]
        #[derive(Clone, Copy)]
        pub(crate) struct $keys<'a> {
            pub(crate) table: $crate::reader::Table<'a>,
            declared: &'a $crate::keys::declared::Declared,
        }

        impl<'a> $crate::keys::key::Keys<'a> for $keys<'a> {
            const PATH: &'static str = $path;
            const NAMES: &'static [&'static str] = &[$(stringify!($name)),*];
            $(const ABOUT: Option<&'static str> = Some($table_about);)?

            fn new(
                table: $crate::reader::Table<'a>,
                declared: &'a $crate::keys::declared::Declared,
            ) -> Self {
                Self { table, declared }
            }

            fn properties() -> Vec<$crate::keys::key::Property> {
                vec![$($crate::keys::key::Property {
                    name: stringify!($name),
                    about: $about,
                    shape: $crate::keys::form::Form::shape(&$form),
                    is_required: false $(|| $required)?,
                    default: serde_json::json!([$($default)?])[0].clone(),
                    examples: serde_json::json!([$($examples)?])[0].clone(),
                }),*]
            }
        }

        impl<'a> $keys<'a> {
            $(#[doc = $about]
            pub(crate) fn $name(self) -> $crate::keys::key::Key<'a, $type> {
                fn read(
                    value: $crate::reader::Value,
                    declared: &$crate::keys::declared::Declared,
                ) -> Result<$type, $crate::error::Error> {
                    $crate::keys::form::Form::read(&$form, value, declared).map(Into::into)
                }
                $crate::keys::key::Key {
                    table: self.table,
                    declared: self.declared,
                    name: stringify!($name),
                    read_value: read,
                    if_absent: $crate::keys::define::keys!(
                        @absent $type, read $(, required $required)? $(, default $default)?
                    ),
                    first_example: || serde_json::json!([$($examples)?])[0][0].clone(),
                }
            })*
        }
    };
    (@absent $type:ty, $read:ident) => { || Some(Default::default()) };
    (@absent $type:ty, $read:ident, required $required:literal) => { || None };
    (@absent $type:ty, $read:ident, default $default:tt) => {
        || {
            static DEFAULT: std::sync::LazyLock<$type> = std::sync::LazyLock::new(|| {
                $crate::keys::key::read_default(&serde_json::json!($default), $read)
            });
            Some(Clone::clone(&*DEFAULT))
        }
    };
}

/// Defines a table's keys, the struct that holds them, and that struct's `read` function.
///
/// The `@sort` rules take one entry at a time, and add it to three lists: the struct's fields, the
/// steps of `read`, and the keys.
macro_rules! table {
    (
        $(#[$attribute:meta])* pub struct $struct:ident;
        $keys:ident for $path:literal $(, about: $about:literal)?;
        $($entries:tt)*
    ) => {
        $crate::keys::define::table!(
            @sort ([$(#[$attribute])*] $struct $keys [for $path $(, about: $about)?]) [] [] []
            $($entries)*
        );
    };
    (@sort $head:tt $fields:tt $steps:tt $parts:tt key $name:ident: $($rest:tt)*) => {
        $crate::keys::define::table!(
            @sort $head $fields $steps $parts key $name as $name: $($rest)*
        );
    };
    (
        @sort ($attributes:tt $struct:ident $keys:ident $path:tt)
        [$($fields:tt)*] [$($steps:tt)*] [$($parts:tt)*]
        key $name:ident as $field:ident: $type:ty { about: $about:literal, $($options:tt)* }
        $($rest:tt)*
    ) => {
        $crate::keys::define::table!(
            @sort ($attributes $struct $keys $path)
            [$($fields)* (#[doc = $about] $field: $type)]
            [$($steps)* ($field = |keys: $keys| keys.$name().read())]
            [$($parts)* part $name: $type { about: $about, $($options)* }]
            $($rest)*
        );
    };
    (
        @sort $head:tt $fields:tt $steps:tt [$($parts:tt)*]
        part $name:ident: $type:ty { $($options:tt)* } $($rest:tt)*
    ) => {
        $crate::keys::define::table!(
            @sort $head $fields $steps [$($parts)* part $name: $type { $($options)* }] $($rest)*
        );
    };
    (
        @sort $head:tt [$($fields:tt)*] [$($steps:tt)*] $parts:tt
        $(#[$doc:meta])* field $field:ident: $type:ty = $function:expr; $($rest:tt)*
    ) => {
        $crate::keys::define::table!(
            @sort $head [$($fields)* ($(#[$doc])* $field: $type)] [$($steps)* ($field = $function)]
            $parts $($rest)*
        );
    };
    (@sort $head:tt $fields:tt [$($steps:tt)*] $parts:tt check $function:expr; $($rest:tt)*) => {
        $crate::keys::define::table!(
            @sort $head $fields [$($steps)* (() = $function)] $parts $($rest)*
        );
    };
    (
        @sort ([$($attributes:tt)*] $struct:ident $keys:ident [$($path:tt)*])
        [$(($(#[$doc:meta])* $field:ident: $type:ty))*] [$(($binding:tt = $step:expr))*]
        [$($parts:tt)*]
    ) => {
        $($attributes)*
        pub struct $struct {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl $struct {
            pub(crate) fn read(
                value: $crate::reader::Value,
                declared: &$crate::keys::declared::Declared,
            ) -> Result<Self, $crate::error::Error> {
                let keys = <$keys as $crate::keys::key::Keys>::open(value, declared)?;
                $(let step: fn($keys) -> Result<_, $crate::error::Error> = $step;
                let $binding = step(keys)?;)*
                Ok(Self { $($field),* })
            }
        }

        $crate::keys::define::keys! { $keys $($path)*; $($parts)* }
    };
}

pub(crate) use {keys, table};
