//! The imports that registries know without being told, apart from `google/protobuf/`, which `prost-reflect` has.

/// Only names, numbers and types, which are all that decoding needs.
pub fn source(import: &str) -> Option<String> {
    let (directory, name) = import.strip_suffix(".proto")?.rsplit_once('/')?;
    let (package, body) = match (directory, name) {
        // Older Python clients import it from `types`.
        ("confluent/type" | "confluent/types", "decimal") => {
            ("confluent.type", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }".into())
        }
        ("confluent/type", "variant") => ("confluent.type", message("Variant", "bytes metadata, bytes value")),
        ("google/type", _) => ("google.type", google_type(name)?),
        _ => return None,
    };
    Some(format!("syntax = 'proto3'; package {package}; {body}"))
}

fn google_type(name: &str) -> Option<String> {
    let importing = |file: &str, body: String| format!("import 'google/protobuf/{file}.proto'; {body}");
    Some(match name {
        "calendar_period" => {
            enumeration("CalendarPeriod", "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR")
        }
        "color" => importing(
            "wrappers",
            message("Color", "float red, float green, float blue, google.protobuf.FloatValue alpha"),
        ),
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            let fields = "int32 year, int32 month, int32 day, int32 hours, int32 minutes, int32 seconds, int32 nanos, \
                google.protobuf.Duration utc_offset, TimeZone time_zone";
            importing("duration", message("DateTime", fields) + &message("TimeZone", "string id, string version"))
        }
        "dayofweek" => {
            enumeration("DayOfWeek", "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY")
        }
        "decimal" => message("Decimal", "string value"),
        "expr" => message("Expr", "string expression, string title, string description, string location"),
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => importing(
            "timestamp",
            message("Interval", "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time"),
        ),
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => enumeration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
        ),
        "phone_number" => format!(
            "message PhoneNumber {{ {} oneof kind {{ string e164_number = 1; ShortCode short_code = 2; }} \
             string extension = 3; }}",
            message("ShortCode", "string region_code, string number")
        ),
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, string sorting_code, \
             string administrative_area, string locality, string sublocality, repeated string address_lines, \
             repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos"),
        _ => return None,
    })
}

/// Numbers the fields from 1.
fn message(name: &str, fields: &str) -> String {
    let fields: String = fields.split(',').zip(1..).map(|(field, number)| format!("{field} = {number};")).collect();
    format!("message {name} {{ {fields} }}")
}

/// Numbers the values from 0.
fn enumeration(name: &str, values: &str) -> String {
    let values: String = values.split(' ').zip(0..).map(|(value, number)| format!("{value} = {number};")).collect();
    format!("enum {name} {{ {values} }}")
}
