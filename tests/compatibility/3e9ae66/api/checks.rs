//! Statements about types, which hold if they compile.

/// `implements!(Type, Other: Bounds)`. Every type of the API could be sent to another thread.
macro_rules! implements {
    ($($type:ty),+ : $($bounds:tt)+) => {
        const _: fn() = || {
            fn check<T: $($bounds)+ + Send + Unpin>() {}
            $(check::<$type>();)+
        };
    };
}

/// The struct has exactly these fields, and they are public.
macro_rules! fields {
    ($name:ident $(<$lifetime:lifetime>)? { $($field:ident: $type:ty),+ $(,)? }) => {
        const _: () = {
            fn _build$(<$lifetime>)?(($($field,)+): ($($type,)+)) -> $name$(<$lifetime>)? {
                $name { $($field),+ }
            }
        };
    };
}

/// The enum has exactly these variants, each with these contents.
macro_rules! variants {
    ($name:ident { $($variant:ident $(($($type:ty),+))?),+ $(,)? }) => {
        const _: fn($name) = |value| match value {
            $($name::$variant { .. } => {})+
        };
        $(const _: variants!(@constructor $name $($($type),+)?) = $name::$variant;)+
    };
    (@constructor $name:ident) => { $name };
    (@constructor $name:ident $($type:ty),+) => { fn($($type),+) -> $name };
}

/// The future gives a `T`, and can be spawned.
pub fn gives<T>(_: impl Future<Output = T> + Send) {}
