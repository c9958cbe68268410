"""An MLflow model from code, which opens the model file among its artifacts. Nothing is pickled."""

import mlflow

import automl


class AutoMLModel(mlflow.pyfunc.PythonModel):
    def load_context(self, context):
        self.model = automl.load(context.artifacts["model"])

    def predict(self, context, model_input, params=None):
        return self.model.predict(model_input)


mlflow.models.set_model(AutoMLModel())
