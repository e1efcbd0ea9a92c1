//! Ties each type of the model to its frozen form.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub trait Frozen: Sized {
    type Form: Serialize + DeserializeOwned;

    fn freeze(&self) -> Self::Form;

    /// Returns `None` if the form holds nothing that this release understands.
    fn thaw(form: Self::Form) -> Option<Self>;

    /// Returns what stands in for a value that is absent or unreadable, if the type can say "unknown".
    fn unknown() -> Option<Self> {
        None
    }
}

/// A value that decodes on its own: if it cannot be read, it is `None` and what surrounds it is unharmed.
#[derive(Serialize)]
pub struct Lenient<F>(pub Option<F>);

impl<F> Default for Lenient<F> {
    fn default() -> Self {
        Self(None)
    }
}

impl<F> Lenient<F> {
    pub fn of<T: Frozen<Form = F>>(value: &T) -> Self {
        Self(Some(value.freeze()))
    }

    pub fn thaw<T: Frozen<Form = F>>(self) -> Option<T> {
        self.0.and_then(T::thaw)
    }

    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }
}

impl<'de, F: DeserializeOwned> Deserialize<'de> for Lenient<F> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if IS_FIRST_TRY.get() {
            return F::deserialize(input).map(|form| Self(Some(form)));
        }
        let text = <&RawValue>::deserialize(input)?.get();
        Ok(Self(serde_json::from_str(text).ok()))
    }
}

thread_local! {
    /// While this is set, a [`Lenient`] value that cannot be read fails the whole text. Serde has no other way to
    /// tell a nested value how it is being read.
    static IS_FIRST_TRY: Cell<bool> = const { Cell::new(false) };
}

/// Reads a form. Setting each value apart means going over its text once for every level that it is nested in,
/// so that is done only for a text which cannot be read in one pass.
pub fn parse<F: DeserializeOwned>(text: &str) -> Option<F> {
    IS_FIRST_TRY.set(true);
    let in_one_pass = serde_json::from_str(text);
    IS_FIRST_TRY.set(false);
    in_one_pass.or_else(|_| serde_json::from_str(text)).ok()
}

/// Declares the form of a struct, with a line for each field: `"key" field: Type = fallback`.
///
/// A field that is absent or unreadable gets its fallback, or else its type's [`Frozen::unknown`]. If it has
/// neither, the struct as a whole is unreadable, and the expression after `else` stands in for it.
macro_rules! frozen_struct {
    ($form:ident for $model:ty { $($key:literal $field:ident: $type:ty $(= $fallback:expr)?,)* } $(else $unknown:expr)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $form {
            $(#[serde(rename = $key, default)] $field: Lenient<<$type as Frozen>::Form>,)*
        }

        impl Frozen for $model {
            type Form = $form;

            fn freeze(&self) -> $form {
                $form { $($field: Lenient::of(&self.$field),)* }
            }

            fn thaw(form: $form) -> Option<Self> {
                Some(Self {
                    $($field: form.$field.thaw()$(.or_else(|| Some($fallback)))?.or_else(<$type>::unknown)?,)*
                })
            }

            $(fn unknown() -> Option<Self> { Some($unknown) })?
        }
    };
}

/// Declares the code of each case of an enum. Any other code reads as the case after `else`, or as absent.
macro_rules! frozen_enum {
    ($model:ty { $($code:literal $case:ident,)* } $(else $unknown:ident)?) => {
        impl Frozen for $model {
            type Form = String;

            fn freeze(&self) -> String {
                match self { $(Self::$case => $code,)* }.into()
            }

            fn thaw(code: String) -> Option<Self> {
                match code.as_str() {
                    $($code => Some(Self::$case),)*
                    _ => Self::unknown(),
                }
            }

            $(fn unknown() -> Option<Self> { Some(Self::$unknown) })?
        }
    };
}

pub(super) use {frozen_enum, frozen_struct};

/// The standard library's types are written as serde writes them.
macro_rules! frozen_as_they_are {
    ($($type:ty),*) => {$(
        impl Frozen for $type {
            type Form = Self;

            fn freeze(&self) -> Self {
                self.clone()
            }

            fn thaw(form: Self) -> Option<Self> {
                Some(form)
            }
        }
    )*};
}

frozen_as_they_are!(
    bool,
    u8,
    u16,
    u32,
    u64,
    usize,
    f32,
    f64,
    String,
    std::path::PathBuf,
    std::time::Duration,
    (u32, u32, u32)
);

impl<T: Frozen> Frozen for Option<T> {
    type Form = Option<T::Form>;

    fn freeze(&self) -> Self::Form {
        self.as_ref().map(T::freeze)
    }

    fn thaw(form: Self::Form) -> Option<Self> {
        Some(form.and_then(T::thaw))
    }

    fn unknown() -> Option<Self> {
        Some(None)
    }
}

/// An unreadable item keeps its place as unknown. Where it cannot, the list is unreadable, since a list with
/// an item left out would pass for a whole one.
impl<T: Frozen> Frozen for Vec<T> {
    type Form = Vec<Lenient<T::Form>>;

    fn freeze(&self) -> Self::Form {
        self.iter().map(Lenient::of).collect()
    }

    fn thaw(form: Self::Form) -> Option<Self> {
        form.into_iter().map(|item| item.thaw().or_else(T::unknown)).collect()
    }
}

impl<A: Frozen, B: Frozen> Frozen for (A, B) {
    type Form = (A::Form, B::Form);

    fn freeze(&self) -> Self::Form {
        (self.0.freeze(), self.1.freeze())
    }

    fn thaw((first, second): Self::Form) -> Option<Self> {
        A::thaw(first).zip(B::thaw(second))
    }
}

/// An unreadable entry is left out, as if it had not come.
impl<K: Clone + Ord + Serialize + DeserializeOwned, T: Frozen> Frozen for BTreeMap<K, T> {
    type Form = BTreeMap<K, Lenient<T::Form>>;

    fn freeze(&self) -> Self::Form {
        self.iter().map(|(key, value)| (key.clone(), Lenient::of(value))).collect()
    }

    fn thaw(form: Self::Form) -> Option<Self> {
        Some(form.into_iter().filter_map(|(key, value)| Some((key, value.thaw()?))).collect())
    }

    fn unknown() -> Option<Self> {
        Some(Self::new())
    }
}

/// Lets a field of a model type sit in another serde type, through `#[serde(with = "as_frozen")]`.
pub mod as_frozen {
    use serde::de::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Frozen;

    pub fn serialize<T: Frozen, S: Serializer>(value: &T, out: S) -> Result<S::Ok, S::Error> {
        value.freeze().serialize(out)
    }

    pub fn deserialize<'de, T: Frozen, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
        T::thaw(T::Form::deserialize(input)?).ok_or_else(|| D::Error::custom("an unknown value"))
    }
}
