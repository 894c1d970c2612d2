// Localizes the server's English notices and errors. spanish.js has the Spanish for each code.

import { t, translations } from "./i18n.js";

// These errors' messages are for operators and developers, so visitors get a generic string.
const SETUP_ERRORS = {
  host_not_allowed: "unavailable",
  not_public: "unavailable",
  origin_not_allowed: "unavailable",
  unauthorized: "expired",
};
// The name that recorder.js gives a recording, in either language.
const RECORDING_NAME = /^(Voice message|Mensaje de voz)\.(weba|m4a|ogg)\b/;

export const isSetupError = ({ code }) => Object.hasOwn(SETUP_ERRORS, code);

export const hideRecordingName = (text) => text.replace(RECORDING_NAME, t("voice"));

export function localizeNotice(notice) {
  if (isSetupError(notice)) return t(SETUP_ERRORS[notice.code]);
  return hideRecordingName(translations?.translateNotice(notice) ?? notice.message);
}

export const localizeExtent = ({ extent }) =>
  extent && (translations?.translateExtent(extent) ?? extent);
