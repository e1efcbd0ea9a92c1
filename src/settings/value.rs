//! A value from the settings, before its key gives it a type.

use crate::model::{Bytes, Seconds, only};

#[derive(Clone, Debug)]
pub enum Setting {
    One(String),
    Many(Vec<String>),
}

impl Setting {
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::One(text) => Ok(text),
            Self::Many(_) => Err("expected one value, not a list".into()),
        }
    }

    pub fn unless_empty(&self) -> Result<Option<&str>, String> {
        Ok(Some(self.text()?).filter(|text| !text.is_empty()))
    }

    pub fn list(&self) -> Vec<String> {
        match self {
            Self::One(text) => {
                text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
            }
            Self::Many(items) => items.clone(),
        }
    }

    /// `whose` says what they are the names of, such as "a user's".
    pub fn names(&self, whose: &str) -> Result<Vec<String>, String> {
        let names = self.list();
        let is_name = |name: &&String| {
            !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ",<>[]'\"".contains(c))
        };
        if let Some(wrong) = names.iter().find(|name| !is_name(name)) {
            return Err(format!("{wrong:?} is not {whose} name"));
        }
        Ok(names)
    }

    pub fn name(&self, whose: &str) -> Result<String, String> {
        only(self.names(whose)?.into_iter()).ok_or_else(|| "expected one name".into())
    }

    pub fn flag(&self) -> Result<bool, String> {
        let text = self.text()?;
        text.to_ascii_lowercase().parse().map_err(|_| format!("{text:?} is not true or false"))
    }

    pub fn size(&self) -> Result<Bytes, String> {
        let text = self.text()?;
        Bytes::parse(text).ok_or_else(|| format!("{text:?} is not a size such as \"500M\" or \"2G\""))
    }

    pub fn time(&self, low: &str, high: &str) -> Result<Seconds, String> {
        Seconds::parse_between(self.text()?, low, high)
    }

    pub fn number(&self, low: f64, high: f64) -> Result<f64, String> {
        let text = self.text()?;
        text.parse()
            .ok()
            .filter(|number| (low..=high).contains(number))
            .ok_or_else(|| format!("{text:?} is not a number from {low} to {high}"))
    }
}
