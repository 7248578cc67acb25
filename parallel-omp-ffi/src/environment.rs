//! `OMP_NUM_THREADS`, which holds a count for each level of nesting.

use parallel_core::variable;

const NAME: &str = "OMP_NUM_THREADS";
/// What [`make_usable`] renames a variable to that has no count. Its value is still warned of.
const IGNORED: &str = "PARALLEL_IGNORED_OMP_NUM_THREADS";

/// The variable's name, and the text of its first count.
pub(crate) fn first_count() -> Option<(&'static str, String)> {
    let value = variable(NAME).or_else(|| variable(IGNORED))?;
    Some((NAME, value.split(',').next()?.to_owned()))
}

/// The entry of the environment that libomp should see in place of this value, unless it can read
/// the value as it is. It accepts only digits, commas, spaces and tabs.
#[cfg(any(target_os = "linux", test))]
fn replacement(value: &str) -> Option<String> {
    use parallel_core::parse_count;
    let is_plain = |letter: char| letter.is_ascii_digit() || ", \t".contains(letter);
    if value.chars().all(is_plain) && value.split(',').all(|level| parse_count(level).is_some()) {
        return None;
    }
    let counts = value.split(',').map_while(parse_count).map(|count| count.to_string());
    Some(match counts.collect::<Vec<_>>().join(",") {
        counts if counts.is_empty() => format!("{IGNORED}={value}"),
        counts => format!("{NAME}={counts}"),
    })
}

/// Rewrites a value on which libomp would abort or hang, or start any number of threads.
///
/// It stays rewritten, because libomp reads it again in a forked child. So this writes at most once.
/// It takes no lock, of ours or of the standard library, that a fork could wait for or inherit.
pub(crate) fn make_usable() {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::{CStr, CString, c_char};
        use std::sync::atomic::{
            AtomicPtr,
            Ordering::{AcqRel, Acquire},
        };

        unsafe extern "C" {
            static mut environ: *mut *mut c_char;
        }
        // SAFETY: the environment is null, or a null-terminated array of strings. Whoever changes it
        // must rule out readers on other threads. We replace one pointer and free nothing, so such a
        // reader sees one entry or the other; `unsetenv` would move entries past it.
        unsafe {
            let mut slots = environ;
            while let Some(slot) = (!slots.is_null()).then(|| AtomicPtr::from_ptr(slots))
                && let Some(old) = Some(slot.load(Acquire)).filter(|entry| !entry.is_null())
            {
                let entry = CStr::from_ptr(old).to_string_lossy();
                let value = entry.strip_prefix(NAME).and_then(|rest| rest.strip_prefix('='));
                if let Some(Ok(new)) = value.and_then(replacement).map(CString::new) {
                    let _ = slot.compare_exchange(old, new.into_raw(), AcqRel, Acquire);
                }
                slots = slots.add(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::replacement;

    #[test]
    fn only_what_libomp_cannot_read_is_replaced_and_only_once() {
        for plain in ["2", " 2\t", "4, 2"] {
            assert_eq!(replacement(plain), None);
        }
        for (value, counts) in
            [("+2", "2"), ("2\r", "2"), ("4,+2\n", "4,2"), ("4,x,2", "4"), ("4,", "4")]
        {
            assert_eq!(replacement(value), Some(format!("OMP_NUM_THREADS={counts}")));
            assert_eq!(replacement(counts), None);
        }
        for value in ["", " ", "0", "many", "99999", ",2"] {
            assert!(replacement(value).unwrap().starts_with("PARALLEL_IGNORED_"));
        }
    }
}
