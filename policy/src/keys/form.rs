//! This module defines a form, which ties the way a value is read to its type in the schema.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::declared::Declared;
use super::shapes::{list_of, one_of, table_of};
use crate::error::Error;
use crate::reader::Value;

/// A form is one way of writing a value.
pub(crate) trait Form {
    type Output;

    fn read(&self, value: Value, declared: &Declared) -> Result<Self::Output, Error>;

    /// Returns the JSON Schema of such a value.
    fn shape(&self) -> Json;
}

/// This form has a shape, and a function that reads the value by itself.
pub(crate) struct Plain<T>(pub(crate) fn() -> Json, pub(crate) fn(Value) -> Result<T, Error>);

/// This form has a shape, and a function that reads a value which may refer to an earlier table.
pub(crate) struct Referring<T>(
    pub(crate) fn() -> Json,
    pub(crate) fn(Value, &Declared) -> Result<T, Error>,
);

/// This form is a list whose members have another form.
pub(crate) struct List<F>(pub(crate) F);

/// This form is a table whose keys the user chooses. It has the shape of those keys, and the form
/// that reads one key with its value.
pub(crate) struct Named<F>(pub(crate) fn() -> Json, pub(crate) F);

/// This form is one of a few words, each of which stands for a value.
pub(crate) struct Choice<T: 'static>(pub(crate) &'static [(&'static str, T)]);

/// This form is a whole number within bounds.
pub(crate) struct Count<T> {
    pub(crate) least: T,
    pub(crate) most: T,
    /// The error for a bad value shows this number.
    pub(crate) example: T,
}

impl<T> Form for Plain<T> {
    type Output = T;

    fn read(&self, value: Value, _: &Declared) -> Result<T, Error> {
        self.1(value)
    }

    fn shape(&self) -> Json {
        self.0()
    }
}

impl<T> Form for Referring<T> {
    type Output = T;

    fn read(&self, value: Value, declared: &Declared) -> Result<T, Error> {
        self.1(value, declared)
    }

    fn shape(&self) -> Json {
        self.0()
    }
}

impl<F: Form> Form for List<F> {
    type Output = Vec<F::Output>;

    fn read(&self, value: Value, declared: &Declared) -> Result<Self::Output, Error> {
        value.list()?.into_iter().map(|member| self.0.read(member, declared)).collect()
    }

    fn shape(&self) -> Json {
        list_of(self.0.shape())
    }
}

impl<T, F: Form<Output = (String, T)>> Form for Named<F> {
    type Output = BTreeMap<String, T>;

    fn read(&self, value: Value, declared: &Declared) -> Result<Self::Output, Error> {
        value.pairs()?.into_iter().map(|member| self.1.read(member, declared)).collect()
    }

    fn shape(&self) -> Json {
        table_of(self.0(), self.1.shape())
    }
}

impl<T: Copy> Form for Choice<T> {
    type Output = T;

    fn read(&self, value: Value, _: &Declared) -> Result<T, Error> {
        value.choice(self.0)
    }

    fn shape(&self) -> Json {
        one_of(self.0.iter().map(|&(word, _)| word))
    }
}

impl<T: Copy + Into<u64> + TryFrom<u64>> Form for Count<T> {
    type Output = T;

    fn read(&self, value: Value, _: &Declared) -> Result<T, Error> {
        let [least, most, example] = [self.least, self.most, self.example].map(Into::<u64>::into);
        let number = value.unsigned().filter(|number| (least..=most).contains(number));
        number.and_then(|number| number.try_into().ok()).ok_or_else(|| {
            let what = format!("a whole number from {least} to {most}, without quotes");
            value.expected(&what, &example.to_string())
        })
    }

    fn shape(&self) -> Json {
        let [least, most] = [self.least, self.most].map(Into::<u64>::into);
        json!({ "type": "integer", "minimum": least, "maximum": most })
    }
}
