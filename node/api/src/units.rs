//! Values that have one spelling in commands, settings and JSON.

use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

use bedo_proto::Time;
use data_encoding::BASE64;
use jiff::{Span, SpanRelativeTo, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Makes each type a JSON string, through its `Display` and `FromStr`, with the given schema.
macro_rules! as_text {
    ($($name:ident: $schema:tt),* $(,)?) => {$(
        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

as_text! {
    Period: { "type": "string", "description": "A length of time, such as `90s`, `15m` or `7d`." },
    Stamp: { "type": "string", "format": "date-time" },
    Base64: { "type": "string", "contentEncoding": "base64" },
    Address: { "type": "string", "description": "`HOST:PORT`, with an IPv6 address in brackets." },
}

/// A length of time, such as `90s`, `15m`, `2h`, `7d` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub Duration);

impl Period {
    pub const ZERO: Period = Period(Duration::ZERO);

    pub const fn minutes(count: u64) -> Self {
        Self(Duration::from_secs(count * 60))
    }

    pub fn millis(self) -> u64 {
        self.0.as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// What stands for no limit: the longest period that can be written, which is a century.
    pub const UNLIMITED: Period = Period(Duration::from_secs(100 * 366 * 86_400));

    /// Reads a limit, which may be the word `none`.
    pub fn or_none(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            Ok(Self::UNLIMITED)
        } else {
            text.parse().map_err(|error| format!("{error}, or as none"))
        }
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>().ok();
        span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
            .and_then(|signed| Duration::try_from(signed).ok())
            .filter(|duration| *duration <= Self::UNLIMITED.0)
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a duration: write it like 90s, 15m, 2h or 7d"))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.millis();
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
        let whole = units
            .into_iter()
            .find(|(size, _)| millis.is_multiple_of(*size) && *size <= millis.max(1000));
        let (size, unit) = whole.unwrap_or((1, "ms"));
        write!(f, "{}{unit}", millis / size)
    }
}

/// A moment, written as in RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp(pub Time);

impl Stamp {
    /// Clamps the time to the calendar's range, since another machine may send any value.
    pub fn timestamp(self) -> Timestamp {
        let millis = self.0.0.clamp(0, Timestamp::MAX.as_millisecond() - 1000);
        Timestamp::from_millisecond(millis).unwrap_or_default()
    }
}

impl FromStr for Stamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.trim().parse::<Timestamp>();
        parsed
            .map(|timestamp| Self(Time(timestamp.as_millisecond())))
            .map_err(|_| format!("{text:?} is not a time: write it like 2027-03-28T02:30:00Z"))
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

/// Any bytes, inside JSON.
#[derive(Clone, Debug, Default)]
pub struct Base64(pub Vec<u8>);

impl FromStr for Base64 {
    type Err = data_encoding::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        BASE64.decode(text.as_bytes()).map(Self)
    }
}

impl fmt::Display for Base64 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64.encode(&self.0))
    }
}

/// `HOST:PORT`, where the host is a name, an IPv4 address, or an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

impl Address {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let named = text.rsplit_once(':').is_some_and(|(host, port)| {
            (1..=253).contains(&host.len())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
                && port.parse::<u16>().is_ok()
        });
        if named || text.parse::<std::net::SocketAddr>().is_ok() {
            return Ok(Self(text.to_owned()));
        }
        Err(format!("{text:?} is not HOST:PORT: write it like 192.0.2.7:4717 or [::1]:4717"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_and_print() {
        for (text, shown) in
            [("90s", "90s"), ("15M", "15m"), ("7d", "7d"), ("1h30m", "90m"), ("1.5s", "1500ms")]
        {
            assert_eq!(text.parse::<Period>().unwrap().to_string(), shown);
        }
        for bad in ["", "15", "-1h", "soon", "2 months", "999999d"] {
            assert!(bad.parse::<Period>().is_err(), "{bad:?}");
        }
    }

    #[test]
    fn any_date_from_a_peer_prints() {
        assert_eq!(Stamp(Time(i64::MIN)).to_string(), "1970-01-01T00:00:00.000Z");
        assert!(Stamp(Time(i64::MAX)).to_string().starts_with("9999-"));
    }
}
